"""The zip in which Office keeps a document's XML parts."""

import io
import posixpath
import zipfile
from collections.abc import Iterator
from typing import IO, Any
from urllib.parse import unquote

from lxml import etree

Element = Any  # One of lxml's.
_SAFELY = {"resolve_entities": False, "remove_comments": True, "remove_pis": True}


class Package:
    """Finds parts as Office does, in any letter case and with either slash, and packs edits."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._entries = {_key(entry.filename): entry for entry in archive.infolist()}
        self._spellings: dict[str, str] = {}
        self._edited: dict[str, Element] = {}

    def __contains__(self, name: str) -> bool:
        return _key(name) in self._entries

    def main(self, usual: str) -> str:
        return next(self.related("", "officeDocument"), usual)

    def open(self, name: str) -> IO[bytes]:
        if name not in self:
            raise ValueError(f"{name} is missing")
        self._spellings[_key(name)] = name
        return self._archive.open(self._entries[_key(name)])

    def xml(self, name: str, *, tolerant: bool = False) -> Element:
        return etree.parse(self.open(name), etree.XMLParser(recover=tolerant, **_SAFELY)).getroot()

    def edit(self, name: str) -> Element:
        """Give a part's XML, whose changes `packed` takes in."""
        if name not in self._edited:
            self._edited[name] = self.xml(name)
        return self._edited[name]

    def stream(self, name: str, *tags: str) -> Iterator[Element]:
        """Give the elements of these names one by one, in memory that does not grow."""
        wanted = [f"{{*}}{tag}" for tag in tags]
        for _, element in etree.iterparse(self.open(name), tag=wanted, **_SAFELY):
            yield element
            element.clear()
            while element.getprevious() is not None:
                del element.getparent()[0]

    def links(self, name: str) -> dict[str, tuple[str, str]]:
        """Give, by id, the kind and the name of each part that a part refers to."""
        folder, base = posixpath.split(name)
        found = {}
        if (listing := posixpath.join(folder, "_rels", f"{base}.rels")) in self:
            for link in self.xml(listing):
                target = unquote(link.get("Target", "")).replace("\\", "/")
                target = posixpath.normpath(posixpath.join("/", folder, target)).lstrip("/")
                if target in self:
                    self._spellings[_key(target)] = target
                    found[link.get("Id")] = link.get("Type", "").rpartition("/")[2], target
        return found

    def related(self, name: str, *kinds: str) -> Iterator[str]:
        return (target for kind, target in self.links(name).values() if kind in kinds)

    def packed(self) -> bytes:
        """Make the file again, with the edits, and a byte in place of each picture or object."""
        edited = {_key(name): root for name, root in self._edited.items()}
        with zipfile.ZipFile(file := io.BytesIO(), "w") as out:
            for key, entry in self._entries.items():
                if key in edited:
                    content = etree.tostring(edited[key], encoding="utf-8")
                else:
                    content = self._archive.read(entry) if key.endswith((".xml", ".rels")) else b"0"
                out.writestr(self._spellings.get(key, entry.filename.replace("\\", "/")), content)
        return file.getvalue()


def tag_of(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def attribute(element: Element | None, name: str) -> str:
    """Read an attribute of any namespace: Office's strict formats have others."""
    values = () if element is None else element.items()
    return next((value for key, value in reversed(values) if key.rpartition("}")[2] == name), "")


def link_id(element: Element) -> str:
    return next((value for key, value in element.items() if key.endswith("}id")), "")


def is_on(switch: Element | None) -> bool:
    return switch is not None and attribute(switch, "val") not in ("0", "false", "off")


def words_in(element: Element) -> str:
    """Join the text below an element, with a space between paragraphs."""
    texts = (
        each.text or "" if tag_of(each) in ("t", "text") else " "
        for each in element.iter("{*}t", "{*}text", "{*}p", "{*}br", "{*}tab")
        if next(each.iterancestors("{*}Fallback"), None) is None
    )
    return " ".join("".join(texts).split())


def _key(name: str) -> str:
    return name.replace("\\", "/").lstrip("/").lower()
