"""An image file as people save it, made into a square of sRGB pixels."""

import io

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from pillow_heif import register_heif_opener
from torch import Tensor
from torchvision.transforms.functional import to_tensor

from pgu_app.errors import Refusal, refusing
from pgu_app.images.listing import Item

MOST_PIXELS = 170 * 10**6

register_heif_opener()


def read_picture(item: Item, size: int) -> Tensor:
    """Upright, on white where it is transparent, scaled and cropped about its centre."""
    unreadable = f"{item.path} could not be read as an image. Save it again as PNG or JPEG."
    with refusing(unreadable):
        try:
            opened = Image.open(io.BytesIO(item.read()))
        except UnidentifiedImageError:
            raise Refusal(unreadable) from None
        if opened.width * opened.height > MOST_PIXELS:
            raise Refusal(f"{item.path} has over {MOST_PIXELS:,} pixels. Scale it down.")
        # A JPEG decodes several times faster at a fraction of its size.
        opened.draft(None, (2 * size, 2 * size))
        image = ImageOps.exif_transpose(opened)
        if image.mode[0] in "IF":
            # Pillow would clip these to 8 bits, which leaves a 16-bit image white.
            white = 1 if image.mode == "F" else 65535
            image = Image.fromarray(
                (np.asarray(image) / white * 255).clip(0, 255).round().astype(np.uint8)
            )
        if image.has_transparency_data:
            image = Image.alpha_composite(
                Image.new("RGBA", image.size, "white"), image.convert("RGBA")
            )
        return to_tensor(
            ImageOps.fit(image.convert("RGB"), (size, size), Image.Resampling.BILINEAR)
        )
