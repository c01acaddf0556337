"""The generation head: a diffusers UNet that turns noise into a latent, guided by the backbone's states."""

from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch.nn.functional import interpolate, pixel_shuffle

from mvstride.batching.collator import upload
from mvstride.errors import UserError
from mvstride.geoug.config import Head
from mvstride.geoug.head.conditions import Conditions
from mvstride.geoug.head.latent_codec import LatentCodec
from mvstride.models.attention import without_cudnn
from mvstride.settings import load_settings, write_yaml

from diffusers import FlowMatchEulerDiscreteScheduler, UNet2DConditionModel  # isort: skip (after latent_codec, whose import error names the extra)

SETTINGS, WEIGHTS = "head.yaml", "head.safetensors"
TIMESTEPS = 1000  # the scale on which the UNet and the scheduler count time
SHUFFLE = 2  # an image token spreads over this many cells along each side


class StoredHead(Head):
    format: Literal[1] = 1


class Guidance(NamedTuple):
    """All that the UNet is told, besides the noisy latent and the time."""

    context: torch.Tensor  # of every token, for cross-attention: it carries the instruction
    mask: torch.Tensor
    summary: torch.Tensor  # of the last token, which has seen everything; it scales every block
    aligned: torch.Tensor  # the first image's features, and its own latent, cell by cell with the output


class GenerationHead(torch.nn.Module):
    """Each of its modules runs once for a row, whatever the row holds, as ZeRO needs."""

    def __init__(self, settings: Head, latent_codec: LatentCodec, width: int) -> None:
        super().__init__()
        self.settings, self.latent_codec = settings, latent_codec
        channels, levels = settings.channels, len(settings.channels)
        latent, features = latent_codec.shape[0], channels[0]
        # Attention costs too much at the finest level, and the coarsest has it in the middle block.
        kinds = ["CrossAttn" if 0 < level < levels - 1 else "" for level in range(levels)]
        self.norm = torch.nn.LayerNorm(width)
        self.to_context = torch.nn.Linear(width, channels[-1])
        self.to_cells = torch.nn.Linear(width, features * SHUFFLE**2)
        unet: Any = UNet2DConditionModel(
            in_channels=latent * (1 + settings.source_image) + features,
            out_channels=latent,
            block_out_channels=tuple(channels),
            down_block_types=tuple(f"{kind}DownBlock2D" for kind in kinds),
            up_block_types=tuple(f"{kind}UpBlock2D" for kind in kinds),
            layers_per_block=settings.layers_per_block,
            cross_attention_dim=channels[-1],
            attention_head_dim=tuple(4 if size % 64 else size // 64 for size in channels),  # counts of heads
            norm_num_groups=8,
            use_linear_projection=True,
            resnet_time_scale_shift="scale_shift",
            class_embed_type="projection",
            projection_class_embeddings_input_dim=channels[-1],
        )
        for parameter in unet.conv_out.parameters():
            torch.nn.init.zeros_(parameter)
        self.unet = unet

    def guidance(self, hidden: torch.Tensor, given: Conditions, sees: torch.Tensor | float = 1.0) -> Guidance:
        """`hidden` is the row's states. `sees`, (n, 1, 1, 1), is 0 where the source picture is dropped."""
        places, hidden = upload(given.context, hidden.device), self.norm(hidden)
        mask = places >= 0
        context = (
            self.to_context(hidden).index_select(0, places.clamp(min=0).flatten()).unflatten(0, mask.shape)
        )
        cells = self.to_cells(hidden.index_select(0, upload(given.cells, hidden.device)))
        by_request = cells.split([rows * columns for rows, columns in given.grids])
        resized: dict[int, torch.Tensor] = {}
        for grid in dict.fromkeys(given.grids):
            members = [index for index, own in enumerate(given.grids) if own == grid]
            maps = torch.stack([by_request[index] for index in members]).mT.unflatten(2, grid)
            maps = interpolate(pixel_shuffle(maps, SHUFFLE), self.latent_codec.shape[1:], mode="bilinear")
            resized |= dict(zip(members, maps, strict=True))
        aligned = torch.stack([resized[index] for index in range(len(resized))])
        if given.sources is not None:
            source = self.latent_codec.encode(upload(given.sources, hidden.device)) * sees
            aligned = torch.cat([aligned, source.to(aligned.dtype)], 1)
        return Guidance(
            context, mask, context[torch.arange(len(mask), device=mask.device), mask.sum(1) - 1], aligned
        )

    @without_cudnn()
    def predict(self, noisy: torch.Tensor, time: torch.Tensor, guidance: Guidance) -> torch.Tensor:
        """The velocity or the clean latent, in fp32. At `time` 1 the input is pure noise."""
        return self.unet(
            torch.cat([noisy.to(guidance.aligned.dtype), guidance.aligned], 1),
            time * TIMESTEPS,
            guidance.context,
            class_labels=guidance.summary,
            encoder_attention_mask=guidance.mask,
            return_dict=False,
        )[0].float()

    def errors(
        self, clean: torch.Tensor, noise: torch.Tensor, time: torch.Tensor, guidance: Guidance
    ) -> torch.Tensor:
        """The flow-matching loss of each value of the latents."""
        predicted = self.predict(torch.lerp(clean, noise, time[:, None, None, None]), time, guidance)
        return (predicted - (noise - clean if self.settings.prediction == "velocity" else clean)) ** 2

    def sample(self, noise: torch.Tensor, guidance: Guidance) -> torch.Tensor:
        """Pictures, by Euler steps from `noise`."""
        steps = self.settings.sampling_steps
        scheduler: Any = FlowMatchEulerDiscreteScheduler(TIMESTEPS, self.settings.sampling_shift)
        scheduler.set_timesteps(sigmas=np.linspace(1, 1 / steps, steps).tolist(), device=noise.device)
        latents = noise
        for timestep, time in zip(scheduler.timesteps, scheduler.sigmas[:-1], strict=True):
            predicted = self.predict(latents, time.expand(len(noise)), guidance)
            velocity = predicted if self.settings.prediction == "velocity" else (latents - predicted) / time
            latents = scheduler.step(velocity, timestep, latents).prev_sample
        return self.latent_codec.decode(latents)

    def load(self, folder: Path) -> None:
        try:
            self.load_state_dict(load_file(folder / WEIGHTS))
        except (OSError, RuntimeError, SafetensorError) as error:
            raise UserError(f"cannot load the head in {folder}: {str(error)[:300]}") from None


def save_head(settings: Head, codec: LatentCodec, weights: dict[str, torch.Tensor], folder: Path) -> None:
    """Write a head's `weights` with all that loading needs."""
    write_yaml(
        folder / SETTINGS, {"format": 1} | settings.model_dump(mode="json", include=set(Head.model_fields))
    )
    save_file({name: weight.cpu().contiguous() for name, weight in weights.items()}, folder / WEIGHTS)
    codec.save(folder)


def stored_settings(folder: Path) -> Head:
    return load_settings(StoredHead, folder / SETTINGS)
