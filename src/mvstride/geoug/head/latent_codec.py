"""Where the head works: a frozen VAE's latents, or the pixels themselves."""

from pathlib import Path
from typing import Any

import torch
from torch.nn.functional import max_pool2d, pixel_shuffle, pixel_unshuffle

from mvstride.errors import UserError
from mvstride.geoug.config import Architecture
from mvstride.models.location import locate

try:
    from diffusers import AutoencoderKL
except ImportError:
    raise UserError("generation needs diffusers: install mvstride's 'geoug' extra") from None

VAE_PIXELS = 2**21  # at a time; a VAE's activations are hundreds of times its input


class LatentCodec:
    """Pictures are (n, 3, height, width) in [-1, 1]. `patch` folds neighbouring latents into channels."""

    def __init__(self, settings: Architecture, saved: Path | None = None) -> None:
        """`saved` is the folder of a head that has its VAE with it. No weights load yet."""
        self.settings, self.vae = settings, None
        self._source = settings.vae and (saved / "vae" if saved else settings.vae)
        channels, reduction = 3, 1
        if self._source:
            config = AutoencoderKL.load_config(str(locate(self._source, weights=False)))
            if config.get("_class_name") != "AutoencoderKL":
                raise UserError(f"generation.vae: {settings.vae} is not a diffusers AutoencoderKL")
            channels, reduction = config["latent_channels"], 2 ** (len(config["block_out_channels"]) - 1)
        self.cell = reduction * settings.patch  # pixels along one latent's side
        step = self.cell * 2 ** (len(settings.channels) - 1)
        if any(side % step for side in settings.size):
            raise UserError(f"generation.size: with this vae, patch and channels, use multiples of {step}")
        self.shape = (channels * settings.patch**2, *(side // self.cell for side in settings.size[::-1]))

    def load(self, device: torch.device) -> "LatentCodec":
        """The VAE stays in fp32: bf16's 8 bits would put an error of about 1% on decoded depth."""
        if self._source:
            vae: Any = AutoencoderKL.from_pretrained(locate(self._source), use_safetensors=True)
            self.vae = vae.requires_grad_(False).eval().to(device)
        return self

    def save(self, folder: Path) -> None:
        if self.vae is not None:
            self.vae.save_pretrained(folder / "vae")

    def _batches(self, tensor: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tensor.split(max(1, VAE_PIXELS // (self.settings.size[0] * self.settings.size[1])))

    @torch.no_grad()
    def encode(self, pictures: torch.Tensor) -> torch.Tensor:
        if (vae := self.vae) is not None:
            modes = torch.cat([vae.encode(batch).latent_dist.mode() for batch in self._batches(pictures)])
            pictures = (modes - (vae.config.shift_factor or 0)) * vae.config.scaling_factor
        return pixel_unshuffle(pictures, self.settings.patch)

    @torch.no_grad()
    def decode(self, latents: torch.Tensor) -> torch.Tensor:
        latents = pixel_shuffle(latents, self.settings.patch)
        if (vae := self.vae) is None:
            return latents
        latents = latents / vae.config.scaling_factor + (vae.config.shift_factor or 0)
        return torch.cat([vae.decode(batch).sample for batch in self._batches(latents)])

    def known(self, holes: torch.Tensor) -> torch.Tensor:
        """1 for each value of the latents that no hole, (n, 1, height, width), has a part in."""
        patch = self.settings.patch
        known = pixel_unshuffle(1 - max_pool2d(holes.float(), self.cell // patch), patch)
        return known.repeat(1, self.shape[0] // patch**2, 1, 1)
