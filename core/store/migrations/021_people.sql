-- Whether admins may read a decision. Of the earlier ones, those about access are theirs to see.
ALTER TABLE audit ADD COLUMN for_admins INTEGER NOT NULL DEFAULT 0;
UPDATE audit SET for_admins = 1 WHERE action IN ('invited', 'paired', 'allowed', 'revoked');

-- A code has a purpose in place of a role.
CREATE TABLE codes (
    digest TEXT PRIMARY KEY,
    purpose TEXT NOT NULL,
    issuer TEXT NOT NULL,   -- an identity; '' for the command line
    holder TEXT NOT NULL,   -- the only identity that may spend it; '' for anyone
    expires REAL NOT NULL
) WITHOUT ROWID;
INSERT INTO codes
SELECT digest, CASE role WHEN 3 THEN 'owner' ELSE 'member' END, '', '', expires FROM pairing_codes;
DROP TABLE pairing_codes;
ALTER TABLE codes RENAME TO pairing_codes;
