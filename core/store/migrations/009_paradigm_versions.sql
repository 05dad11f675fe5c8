-- The paradigms that open turns began under. A turn's state, stored at each step, has the digest.
CREATE TABLE paradigm_versions (
    digest TEXT PRIMARY KEY,
    body TEXT NOT NULL
);
