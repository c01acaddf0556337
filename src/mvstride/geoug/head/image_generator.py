"""A co-trained model that generates: one pass of the backbone, then a few steps of the head."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch.nn.functional import interpolate

from mvstride.batching.planner import plan_rows
from mvstride.batching.sequence import Pixels, TokenSequence
from mvstride.errors import UserError
from mvstride.geoug.codec import decode_depth
from mvstride.geoug.head.conditions import Conditions
from mvstride.geoug.head.latent_codec import LatentCodec
from mvstride.geoug.head.model import GenerationHead, stored_settings
from mvstride.inference.generator import Generator, decode_ahead, encode_prompt
from mvstride.models.location import HEAD, has_head, locate
from mvstride.models.policy import Policy
from mvstride.records.record import DEPTH_INSTRUCTION, Image, Message, Record

BATCH = 64
ROW_TOKENS = 8192


class ImageGenerator:
    """`policy` is the same model, if already loaded. A picture depends on its request and `seed` alone."""

    def __init__(self, model: str | Path, *, policy: Policy | None = None, seed: int = 0) -> None:
        if not has_head(folder := locate(model)):
            raise UserError(f"{model} has no generation head; train it with a recipe's `generation` section")
        settings = stored_settings(folder / HEAD)
        self.policy = policy = policy or Generator(folder).policy
        latent_codec = LatentCodec(settings, folder / HEAD).load(policy.device)
        self.head = GenerationHead(settings, latent_codec, policy.model.config.get_text_config().hidden_size)
        self.head.load(folder / HEAD)
        self.head.to(policy.device, policy.dtype).eval()
        noise = np.random.default_rng(seed).standard_normal(latent_codec.shape, np.float32)
        self.noise = torch.from_numpy(noise).to(policy.device)

    def depths(self, images: Sequence[Image]) -> list[np.ndarray]:
        """Metres, at each image's own size."""
        requests = [
            Record(str(i), (Message("user", (image, DEPTH_INSTRUCTION)),)) for i, image in enumerate(images)
        ]
        return list(self.generate(requests, "depth"))

    def generate(self, records: Sequence[Record], kind: Literal["image", "depth"]) -> Iterator[np.ndarray]:
        """Each record's depth map in metres, or its picture as bytes, at the size of its first image."""
        for start in range(0, len(records), BATCH):
            batch = records[start : start + BATCH]
            if lacking := [r.id for r in batch if not r.media or not isinstance(r.media[0], Image)]:
                raise UserError(f"record {lacking[0]} must show an image first, to generate from")
            prompts = [encode_prompt(self.policy, record) for record in batch]
            decoded = decode_ahead(self.policy.collate, prompts)
            pixels = {key: value for loaded in decoded for key, value in loaded.items()}
            keys, pictures = [prompt.inputs for prompt in prompts], dict[int, torch.Tensor]()
            for members in filter(None, plan_rows(keys, 1, max(ROW_TOKENS, *map(len, keys)))[0]):
                pictures |= dict(zip(members, self._row([prompts[i] for i in members], pixels), strict=True))
            for index, prompt in enumerate(prompts):
                yield self._finish(pictures[index], kind, prompt.visuals[0].media.size)

    @torch.no_grad()
    def _row(self, prompts: list[TokenSequence], pixels: dict[int, Pixels]) -> torch.Tensor:
        policy, row = self.policy, self.policy.collate(prompts, pixels)
        given = Conditions.of(row, prompts, range(len(prompts)), policy.family, self.head.settings)
        row = row.to(policy.device)
        guidance = self.head.guidance(policy.read(row, policy.forest_attention(row)), given)
        return self.head.sample(self.noise.expand(len(prompts), -1, -1, -1), guidance)

    def _finish(self, picture: torch.Tensor, kind: str, size: tuple[int, int]) -> np.ndarray:
        if kind == "depth":
            picture = decode_depth(picture, self.head.settings.depth_codec)[None]
        picture = interpolate(picture[None], size[::-1], mode="bilinear", antialias=True)[0].cpu()
        if kind == "depth":
            return picture[0].numpy()
        return ((picture.clamp(-1, 1) + 1) * 127.5).round().byte().permute(1, 2, 0).numpy()
