"""Generated cases, valid and damaged. Nothing here uses blobkit.

A case is plain JSON: the driver's `op` and its `args`, and for a store its `layout` and `files`. A file's content is
Latin-1 text, so that any bytes fit. The few odd files that blobkit reads differently are in test_differences.py.
"""

import base64
import hashlib
import json
import random
import string

SIGNATURES = {
    "image/png": b"\x89PNG\r\n\x1a\n",
    "image/jpeg": b"\xff\xd8\xff",
    "image/gif": b"GIF89a",
    "image/webp": b"RIFF\0\0\0\0WEBP",
    "application/pdf": b"%PDF-",
}
ODD_TYPES = ["", " ", "/", ";", "image", "image/", "/png", "image/png/x", "image/jpg", "image /png", "İMAGE/PNG"]
ODD_TYPES += ["image/\u212aTX", "image/png\0", 'a"b/c\\d', "text/plain", "application/vnd.meerkat.job+json"]
# Rust trims the first group and keeps the second; Python's strip() draws the line elsewhere.
EDGES = " \t\n\x0b\x0c\r\x85\xa0\u1680\u2003\u2028\u2029\u202f\u205f\u3000" + "\x1c\x1d\x1e\x1f\u180e\u200b\ufeff"
ALPHABET = string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/"
WHEN = "2026-01-01T00:00:00Z"


def b64(data):
    return base64.b64encode(data).decode()


def sha256_id(media_type, payload):
    return "sha256:" + hashlib.sha256(media_type.encode() + b"\0" + payload).hexdigest()


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


PNG = SIGNATURES["image/png"] + b"one small image"
CONTENT_ID, RAW_ID = sha256_id("image/png", b64(PNG).encode()), sha256_id("image/png", PNG)


def envelope(blob_id, content):
    """The files of one blob in meerkat's layout."""
    return {f"{blob_id[7:9]}/{blob_id[7:]}.json": content.decode("latin-1")}


def pair(blob_id, media_type, data, sidecar=None):
    """The files of one blob in Meta's layout."""
    if sidecar is None:
        sidecar = compact({"media_type": media_type, "size": len(data), "created_at_ms": 1, "source": "mobkit"})
    return {f"objects/{blob_id[7:]}.bin": data.decode("latin-1"), f"meta/{blob_id[7:]}.json": sidecar.decode("latin-1")}


def user_image(media_type, **payload):
    """A transcript of one image, which has a `blob_id` or `data`."""
    block = {"type": "image", "media_type": media_type, "source": "inline" if "data" in payload else "blob", **payload}
    return [{"role": "user", "content": [block], "created_at": WHEN}]


class Maker:
    """Makes one case. `mischief` is the chance that each choice is a bad one."""

    def __init__(self, seed, layout, *, large):
        self.rng = random.Random(seed)
        self.layout, self.large = layout, large
        self.mischief = self.rng.choice([0.03, 0.1, 0.3])
        self.files = {}
        self.sizes = []

    def bad(self):
        return self.rng.random() < self.mischief

    def pick(self, *options):
        return self.rng.choice(options)

    def spell(self, media_type):
        """The type, another spelling of it, or something else."""
        if not self.bad():
            return media_type
        mixed = "".join(self.pick(letter, letter.upper()) for letter in media_type)
        edged = self.pick("", self.pick(*EDGES)) + media_type + self.pick(*EDGES) + self.pick("", ";q=1")
        other = self.pick(*SIGNATURES, *ODD_TYPES)
        return self.pick(mixed, mixed, f"{mixed}; charset=a/b;c", edged, edged, other, other)

    def image(self):
        """A canonical type and bytes that usually carry its signature."""
        media_type = self.pick(*SIGNATURES) if self.bad() else self.pick("image/png", "image/jpeg")
        size = self.rng.randrange(16)
        if self.large and self.rng.random() < 0.01:  # Past meerkat's 64 KiB of slack, and around buffer sizes.
            size += self.pick(6130, 8180, 49140, 65520, 196600, 786420)
        data = SIGNATURES[media_type] + self.rng.randbytes(size)
        if self.bad():
            data = self.pick(b"", data[:2], data[:7], data[1:], SIGNATURES["image/png"] + data, b64(data).encode())
        self.sizes.append(len(data))
        return media_type, data

    def encode(self, data):
        """Base64, or text that a lax decoder would take for it."""
        text = b64(data)
        if not self.bad():
            return text
        at, body = self.rng.randrange(len(text) + 1), text.rstrip("=")
        stray = self.pick("\n", " ", "=", "-", "_", "é", "\0", '"', "\\", "\x7f", "\u2028", "😀")
        trailing_bits = body[:-1] + self.pick(*ALPHABET) + text[len(body) :]
        inserted, replaced = text[:at] + stray + text[at:], text[:at] + stray + text[at + 1 :]
        return self.pick(body, text + "=", text + "====", text + text, trailing_bits, inserted, replaced, '{"a":"é"}')

    def limit(self):
        """A decoded size: roomy, or within a few bytes of what the images need."""
        if self.rng.random() < 0.6:
            return 20 << 20
        return max(0, self.pick(sum(self.sizes), sum(self.sizes), sum(self.sizes[:1]), 0) + self.rng.randint(-4, 3))

    def mangle_id(self, blob_id):
        if not self.bad() or self.pick(True, False):
            return blob_id
        digits = blob_id.removeprefix("sha256:")
        odd = [blob_id.upper(), "sha256:" + digits.upper(), digits, blob_id[:-1], blob_id + "0", blob_id + "\n"]
        return self.pick(*odd, " " + blob_id, "", "sha256:", blob_id[:-1] + "٣", blob_id[:-1] + "g", f"sha512:{digits}")

    def record(self, fields):
        """A JSON file: as upstream writes it, as another tool would, or broken."""
        plain = compact(fields)
        if not self.bad():
            return plain
        key = self.pick(*fields)
        wrong = self.pick(None, 7, -1, 1.5, 1.0, 2**64 - 1, True, "7", [], {})
        extra = self.pick(b"[1,{}]", b"NaN", b"1e999", b'"\xff"', b'"\t"', b"01", b"9" * 30, b'1,"x":2')
        return self.pick(
            json.dumps(fields, indent=2).encode() + b"\n",
            compact(dict(reversed(fields.items()))),
            compact([*fields.values(), 1]),
            compact({name: value for name, value in fields.items() if name != key}),
            compact(fields | {key: wrong}),
            plain.replace(b"/", b"\\/").replace(b"a", b"\\u0061", 1),
            plain[:-1] + b',"x":' + extra + b"}",
            plain[:-2] + self.pick(b"\xff", b"\\ud800", b"\\ud83d\\ude00", b"\n", b"\\x") + plain[-2:],
            plain[: self.rng.randrange(len(plain))],
            plain + self.pick(b"x", b"\0", b"\x0c", b" \r\n\t", plain),
            plain + b" " * (self.pick(65400, 65536) if self.large and "data" in fields else 1),
            self.pick(b"\xef\xbb\xbf" + plain, plain.decode().encode("utf-16"), b"", b"null", b"\0" * len(plain)),
        )

    def place(self, path, content):
        if self.rng.random() >= self.mischief / 6:
            self.files[path] = content.decode("latin-1")

    def stored(self, image=None):
        """Put an image into the store under any recipe, perhaps damaged, and return a reference to it."""
        canonical, data = image or self.image()
        media_type, text = self.spell(canonical), self.encode(data)
        content, raw = sha256_id(canonical, text.encode()), sha256_id(media_type, data)
        legacy = sha256_id(media_type, text.encode())
        blob_id = self.pick(content, raw, raw, legacy) if self.layout == "meta" or self.bad() else content
        if self.bad():
            data = self.pick(data[:-1], data + b"\0", data[:-1] + b"?", text.encode())
            text = b64(data)
        digits = blob_id.removeprefix("sha256:")
        if self.layout != "meerkat" and self.rng.random() < 0.85:
            size = len(data) + self.bad()
            sidecar = {"media_type": media_type, "size": size, "created_at_ms": 1, "source": "mobkit"}
            self.place(f"objects/{digits}.bin", data)
            self.place(f"meta/{digits}.json", self.record(sidecar))
            if not self.bad():
                return {"blob_id": self.mangle_id(blob_id), "media_type": self.spell(canonical)}
        self.place(f"{digits[:2]}/{digits}.json", self.record({"media_type": media_type, "data": text}))
        return {"blob_id": self.mangle_id(blob_id), "media_type": self.spell(canonical)}

    def inline(self):
        """The arguments of a write. The store may already hold the image, whole or damaged."""
        image = self.image()
        if self.layout and self.rng.random() < 0.3:
            self.stored(image)
        return {"media_type": self.spell(image[0]), "data": self.encode(image[1])}

    def lookalike(self):
        """An image block that sits in free JSON, where upstream does not look."""
        return {"type": "image", "media_type": "image/png", "source": "blob", "blob_id": sha256_id("", b"absent")}

    def block(self):
        match self.pick("blob", "blob", "blob", "inline", "other"):
            case "blob":
                return {"type": "image", "source": "blob", **self.stored()}
            case "inline":
                return {"type": "image", "source": "inline", **self.inline()}
        video = {"type": "video", "media_type": "video/mp4", "duration_ms": 9, "source": "inline", "data": "no base64"}
        return self.pick(video, {"type": "structured", "data": self.lookalike()})

    def content(self):
        # Never a lone text block: meerkat would write that back as a string.
        blocks = [self.block() for _ in range(self.pick(1, 1, 2))]
        if self.rng.random() < 0.2:
            blocks.append(blocks[0])
            self.sizes += self.sizes[-1:]
        return [{"type": "text", "text": "é\u2028"}, *blocks]

    def notice(self):
        head = self.pick(
            {"type": "comms", "kind": "message", "direction": "incoming"},
            {"type": "external_event", "source": "hook", "event_type": "photo"},
            {"type": "runtime_notice", "category": "c"},
            {"type": "unknown"},
        )
        if head["type"] == "unknown" or self.rng.random() < 0.2:
            return head | {"payload": {"content": [self.lookalike()]}}
        return head | {"content": self.content()}

    def assistant_block(self):
        if self.rng.random() < 0.3:
            return {"block_type": "tool_use", "data": {"id": "t", "name": "look", "args": self.lookalike()}}
        data = {"image_id": "01900000-0000-7000-8000-000000000001", "blob_ref": self.stored(), "width": 1, "height": 1}
        data |= {"media_type": self.spell("image/png"), "revised_prompt": {"disposition": "not_requested"}}
        return {"block_type": "image", "data": data | {"meta": {"provider": "not_emitted"}}}

    def message(self):
        some = range(self.pick(1, 1, 2))
        match role := self.pick("user", "user", "user", "tool_results", "system_notice", "block_assistant", "system"):
            case "user":
                fields = {"content": self.content() if self.rng.random() < 0.9 else "only text"}
            case "tool_results":
                fields = {"results": [{"tool_use_id": "t", "content": self.content(), "is_error": False} for _ in some]}
            case "system_notice":
                fields = {"kind": "generic", "blocks": [self.notice() for _ in some]}
            case "block_assistant":
                fields = {"blocks": [self.assistant_block() for _ in some]}
            case _:
                fields = {"content": "be brief"}
        return {"role": role, **fields, "created_at": WHEN}

    def arguments(self, op):
        match op:
            case "canonical_type" | "content_id" | "meta_id" | "is_canonical_id":
                self.mischief = 0.8
                media_type, data = self.image()
                if op == "is_canonical_id":
                    return {"blob_id": self.mangle_id(sha256_id(media_type, data))}
                payload = {"content_id": {"data": self.encode(data)}, "meta_id": {"data": b64(data)}}
                return {"media_type": self.spell(media_type), **payload.get(op, {})}
            case "put_image":
                return self.inline()
            case "validate" | "ensure":
                return self.inline() | {"limit": self.limit()}
            case "verify" | "verify_accepting":
                return self.stored() | {"limit": self.limit()}
            case "get" | "exists" | "delete":
                return {"blob_id": self.stored()["blob_id"]}
            case "get_limited":
                return {"blob_id": self.stored()["blob_id"], "limit": self.limit() * 4 // 3 + 2}
            case "attest":
                media_type, data = self.image()
                spelt = self.spell(media_type)
                blob_id = self.mangle_id(sha256_id(spelt, self.pick(data, data, b64(data).encode())))
                return {"blob_id": blob_id, "media_type": self.spell(spelt), "data": self.encode(data)}
        self.mischief /= 2  # A transcript has many images, and only its first error shows.
        messages = {"messages": [self.message() for _ in range(self.pick(1, 2, 3) if self.large else 1)]}
        more = {"realtime": {"limit": self.limit()}, "hydrate": {"placeholders": self.pick(True, False)}}
        return messages | more.get(op, {})


def generate(op, layout, count, *, seed=0, large=True):
    """Yield the same `count` cases for the same arguments."""
    for number in range(count):
        maker = Maker(f"{seed}/{op}/{layout}/{number}", layout, large=large)
        arguments = maker.arguments(op)
        yield {"op": op, "layout": layout, "args": arguments, "files": maker.files}
