"""Small files. Interlock reads no more of one than how it begins."""

from interlock import File

PNG = File(b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "image/png", "chart 📈.png")
JPEG = File(b"\xff\xd8\xff\xe0 a photo", "image/jpeg")
PDF = File(b"%PDF-1.7\nan invoice\n%%EOF", "application/pdf", "invoice.pdf")
