"""Names what a picture that cannot be decoded is, by its first bytes, and says what to do."""

import re

_CONVERT = "which cannot be read. Convert it to JPEG or PNG first"
_DEVELOP = f"a camera's RAW file, {_CONVERT}, as with darktable or dcraw"
_BRAND = rb".{4}ftyp(?:.{4}){0,12}?"
# The first that matches decides, so a format comes before the container that it shares.
_FORMATS = (
    (_BRAND + rb"avi[fs]", f"AVIF of a kind {_CONVERT}, as with avifdec"),
    (rb".{4}ftypcrx |II\*\0.{4}CR\x02|IIR[OS]|MMOR|IIU\0|FUJIFILMCCD|FOVb|\0MRM", _DEVELOP),
    (rb"II\x1a\0\0\0HEAPCCDR", _DEVELOP),
    (_BRAND + rb"(?:he[iv][cxms]|m[is]f1)", f"HEIC (HEIF), {_CONVERT}, as with heif-convert"),
    (rb"\xff\x0a|\0\0\0\x0cJXL ", f"JPEG XL, {_CONVERT}, as with djxl"),
    (rb"II\xbc", f"JPEG XR, {_CONVERT}"),
    (rb"v/1\x01", f"OpenEXR, {_CONVERT}"),
    (rb"#\?(?:RADIANCE|RGBE)", f"Radiance HDR, {_CONVERT}"),
    (rb"gimp xcf", f"GIMP's XCF, {_CONVERT}"),
    (rb"AT&TFORM", f"DjVu, {_CONVERT}"),
    (rb".{128}DICM", f"DICOM, {_CONVERT}, as with dcmj2pnm"),
    (rb"%PDF-", f"PDF, {_CONVERT}, as with pdftoppm"),
    (rb"%!PS|\xc5\xd0\xd3\xc6", f"PostScript (EPS), {_CONVERT}"),
    (rb"\xd7\xcd\xc6\x9a|\x01\0\0\0.{36} EMF", f"a Windows metafile (WMF or EMF), {_CONVERT}"),
    (
        rb".{4}(?:ftyp|moov|mdat)|\x1aE\xdf\xa3|RIFF.{4}AVI |FLV\x01|OggS|\0\0\x01[\xb3\xba]",
        "video or sound, and no picture. Extract a frame first, as with ffmpeg",
    ),
    (rb"PK\x03\x04", "a ZIP archive, and no picture. Unpack it first"),
    (rb"\x1f\x8b\x08", "packed with gzip. Unpack it first"),
    (rb"II[*+]\0|MM\0[*+]", f"TIFF that is damaged, or of a kind {_CONVERT}"),
)
_FETCH = "and no picture, as when a download fails. Fetch it again"
_TEXTS = (
    (rb"(?i)(?:<[?!][^>]*>\s*)*<(?:html|head|body|title|h1)\b", f"an HTML page, {_FETCH}"),
    (rb"(?i)<!doctype html", f"an HTML page, {_FETCH}"),
    (rb"(?i)(?=<).*<(?:!doctype )?svg\b", f"SVG, {_CONVERT}, as with rsvg-convert"),
    (rb"<\?xml|<Error>", f"XML, {_FETCH}"),
    (rb'\[?\s*\{\s*"', f"JSON, {_FETCH}"),
    (rb"data:image/|/9j/|iVBORw0KGg|R0lGOD|UklGR", "a picture as Base64 text. Decode it first"),
    (rb"(?:https?|s3|gs)://", "the address of a picture. Store the picture's bytes instead"),
    (rb"version https://git-lfs", "a Git LFS pointer, and no picture. Run git lfs pull"),
)
_HEAD = 1024

RAW = f"it is {_DEVELOP}"


def explain(data: bytes) -> str | None:
    """The reason for a reject. None if the bytes are nothing that is known here."""
    if not data:
        return "the picture is empty: it has 0 bytes"
    head = data[:_HEAD]
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    for start, known in (head, _FORMATS), (text, _TEXTS):
        for pattern, explanation in known:
            if re.match(pattern, start, re.DOTALL):
                return f"it is {explanation}"
    return None
