"""The vision half of a Mistral3 model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from pydantic import AliasPath, BaseModel, Field, PositiveFloat, PositiveInt
from torch import Tensor

from schema_head.model.files import read_settings
from schema_head.render.blocks import Picture
from schema_head.render.images import Vision

_BREAK_ID, _END_ID = 12, 13  # [IMG_BREAK] and [IMG_END] in every Mistral3 vocabulary.


class _Images(BaseModel):
    mean: tuple[float, float, float] = Field(validation_alias="image_mean")
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = Field(validation_alias="image_std")
    longest_edge: PositiveInt = Field(validation_alias=AliasPath("size", "longest_edge"))


class _Processor(BaseModel):
    image_processor: _Images | None = None


def _image_settings(snapshot: Path) -> _Images:
    """Reads the image settings: the processor's own, or else those of the older, separate file."""
    newer, older = snapshot / "processor_config.json", snapshot / "preprocessor_config.json"
    if newer.is_file() or not older.is_file():
        return read_settings(newer, _Processor).image_processor or read_settings(older, _Images)
    return read_settings(older, _Images)


class PixtralReader:
    def __init__(self, module: Any, snapshot: Path) -> None:
        self._module = module
        self._settings = _image_settings(snapshot)
        cell = module.config.vision_config.patch_size * module.config.spatial_merge_size
        self.vision = Vision(self._settings.longest_edge, cell, module.config.image_token_id, _BREAK_ID, _END_ID)

    def embed(self, ids: Tensor, pictures: Sequence[Picture]) -> Tensor:
        """The embeddings of `ids`, with the pictures in the places of the image tokens."""
        embeddings: Tensor = self._module.get_input_embeddings()(ids)
        features = torch.cat([self._features(picture) for picture in pictures])
        return embeddings.index_put((ids == self.vision.image_id,), features.to(embeddings.dtype))

    def _features(self, picture: Picture) -> Tensor:
        """Encodes one image. Several at once would need a mask over all their patches."""
        mean, std = torch.tensor(self._settings.mean), torch.tensor(self._settings.std)
        pixels = ((torch.from_numpy(picture) / 255 - mean) / std).permute(2, 0, 1)[None]
        # transformers squeezes away the token dimension when it is 1, so an image of one token goes in twice.
        copies = 2 if max(picture.shape[:2]) == self.vision.cell else 1
        output = self._module.get_image_features(
            pixel_values=pixels.expand(copies, -1, -1, -1).to(self._module.device, self._module.dtype),
            image_sizes=torch.tensor([picture.shape[:2]] * copies, device=self._module.device),
            return_dict=True,
        )
        features: Tensor = output.pooler_output[0]
        return features
