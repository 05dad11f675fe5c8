"""What a person gives as a source, as a place to fetch from. An address may hold a token, so
only its `shown` form is ever repeated."""

import re
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlsplit

from bot.market.kinds import ARCHIVES, Kind
from core.base.texts import Problem, Text
from core.config.named_files import is_name

LONGEST = 2**16
_LONGEST_ADDRESS = 4000
_FORGES = ("github.com", "gitlab.com", "gitee.com", "codeberg.org", "bitbucket.org")
_FILES = (*ARCHIVES, *(suffix for kind in Kind for suffix in kind.suffixes))
_PAGE = re.compile(r"(/.+?)(?:/-)?/(tree|blob)/(.+)")
_SCP = re.compile(r"(\w[\w.-]*@\w[\w.-]*):(?!-)([^\s#]+)(?:#(\S*))?")
_LINK = re.compile(r"\[[^\]]*\]\((\S+)\)")  # As a messenger may pass on what was typed.
_SECRET_NAME = re.compile(r"secret|token|key|passw|auth|sig|credential", re.IGNORECASE)
# A long run of letters and digits in a path, unless it names a commit.
_TOKEN = re.compile(r"(?<![^/])(?![0-9a-f]{40}(?:/|$))(?=[^/]*\d)[^/.]*[A-Za-z0-9]{20}[^/.]*(?=/)")


@dataclass(frozen=True)
class Listed:
    name: str


@dataclass(frozen=True)
class Local:
    path: str


@dataclass(frozen=True)
class Pasted:
    text: str = field(repr=False)


@dataclass(frozen=True)
class Web:
    url: str = field(repr=False)


@dataclass(frozen=True)
class Repository:
    url: str = field(repr=False)
    # A ref and a folder. A branch's name may hold a slash, so there can be several to try.
    readings: tuple[tuple[str, str], ...] = (("HEAD", ""),)
    has_pages: bool = False  # Such a site also serves a ref as an archive.


Address = Listed | Local | Pasted | Web | Repository


def bare(source: str) -> str:
    """Strip the quotes, brackets or code fence that a source was typed in."""
    source = source.strip()
    if link := _LINK.fullmatch(source):
        return link[1]
    return source.removeprefix("```json").strip("`<>\"'“”‘’ \r\n")


def address_of(source: str) -> Address:
    """Parse a source. Raises `Problem`, which does not repeat it."""
    source = bare(source)
    if source.startswith("{") and len(source) <= LONGEST:
        return Pasted(source)
    if not 0 < len(source) <= _LONGEST_ADDRESS or not source.isprintable():
        raise Problem(Text("installs.bad_source"))
    if source.startswith("-") or re.match(r"[\w+.-]+::", source):
        raise Problem(Text("installs.bad_transport"))
    if scp := _SCP.fullmatch(source):
        return Repository(f"{scp[1]}:{scp[2]}", _after_hash(scp[3] or ""))
    if source.lower().removeprefix("www.").partition("/")[0] in _FORGES:
        source = f"https://{source}"
    if "://" in source:
        return _located(source)
    if is_name(source) and not source.lower().endswith(_FILES):
        return Listed(source)
    if not source.startswith(("/", "~", ".")) and re.search(r"[@?]", source):
        raise Problem(Text("installs.bad_source"))  # An address without its scheme.
    return Local(source)


def shown(url: str) -> str:
    """Give a URL that is fit to show: with no user, password or query."""
    head, _, fragment = re.sub(r"(?<=://)[^/]*@", "", url).partition("#")
    place = _TOKEN.sub("…", head.partition("?")[0])
    return f"{place}#{fragment}" if fragment and "=" not in fragment else place


def secrets_in(url: str) -> list[str]:
    try:
        split = urlsplit(url)
    except ValueError:
        return []
    pairs = parse_qsl(split.query)
    found = [value for name, value in pairs if _SECRET_NAME.search(name) or len(value) >= 20]
    if split.scheme.endswith(("http", "https")):
        found += filter(None, [split.password or split.username])
    found += _TOKEN.findall(split.path)
    return [form for each in found for form in (each, unquote(each), quote(each, safe=""))]


def beside(base: str, path: str) -> str:
    """Give the address of a file below `base`, whose query it keeps."""
    split = urlsplit(base)
    return split._replace(path=f"{split.path.rstrip('/')}/{quote(path)}").geturl()


def last_step(url: str) -> str:
    return PurePosixPath(unquote(re.split(r"[?#]", url)[0].replace(":", "/"))).name


def raw_file(page: str) -> str:
    """Turn the GitHub or GitLab page that shows a file into the address of the file itself."""
    split = urlsplit(page)
    found = _PAGE.fullmatch(split.path)
    if found and (split.hostname or "").removeprefix("www.") == "github.com":
        host = f"{''.join(split.netloc.rpartition('@')[:2])}raw.githubusercontent.com"
        return split._replace(netloc=host, path=f"{found[1]}/{found[3]}", fragment="").geturl()
    return page.replace("/-/blob/", "/-/raw/", 1)


def _located(source: str) -> Address:
    is_git = source.lower().startswith("git+")
    try:
        split = urlsplit(source[4 * is_git :])
        host, _ = (split.hostname or "").removeprefix("www."), split.port
    except ValueError:
        raise Problem(Text("installs.bad_source")) from None
    is_web, path = split.scheme in ("http", "https"), split.path.rstrip("/")
    looks_like_an_option = host.startswith("-") or split.netloc.startswith("-")
    if looks_like_an_option or not (is_web or split.scheme in ("ssh", "git", "file")):
        raise Problem(Text("installs.bad_transport"))
    if not host and split.scheme != "file":
        raise Problem(Text("installs.bad_source"))
    fragment = _after_hash(unquote(split.fragment))
    if page := _PAGE.fullmatch(path):
        steps = unquote(page[3]).split("/")
        if steps[-1].lower() == "skill.md" and len(steps) > 1:  # A skill is its whole folder.
            return _page(split, page[1], steps[:-1])
        if page[2] == "tree" and not (is_web and path.lower().endswith(_FILES)):
            return _page(split, page[1], steps)
    if found := re.fullmatch(r"(.+?\.git)(?:@([^/]+))?(?:/+(.+))?", path):
        readings = ((unquote(found[2] or "HEAD"), unquote(found[3] or "")),)
        if not (found[3] or "").lower().endswith(_FILES):
            url = _with_path(split, found[1])
            return Repository(url, readings if any(found.groups()[1:]) else fragment)
    on_forge = host in _FORGES and path.count("/") == 2
    if is_git or on_forge or split.scheme in ("ssh", "git") or (split.fragment and not is_web):
        return Repository(_with_path(split, path), fragment, on_forge)
    return Web(raw_file(split.geturl())) if is_web else Local(unquote(path))


def _page(split: SplitResult, repository: str, steps: list[str]) -> Repository:
    cuts = range(1, min(len(steps), 3) + 1)
    readings = tuple(("/".join(steps[:cut]), "/".join(steps[cut:])) for cut in cuts)
    return Repository(_with_path(split, repository), readings, split.scheme.startswith("http"))


def _with_path(split: SplitResult, path: str) -> str:
    return f"{split.scheme}://{split.netloc}{path}"


def _after_hash(fragment: str) -> tuple[tuple[str, str], ...]:
    """Read a fragment: `REF:FOLDER`, or one of the two."""
    ref, colon, folder = fragment.removeprefix("subdirectory=").partition(":")
    if colon or not ref or ref == "readme":
        return ((ref if colon and ref else "HEAD", folder),)
    return ("HEAD", ref), (ref, "")
