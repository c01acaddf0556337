"""Pictures of furnished rooms from Mitsuba 3, on a GPU where there is one."""

import zlib
from functools import cache
from typing import Any

import numpy as np

from mvstride.errors import UserError
from mvstride.scenes.camera import Camera
from mvstride.scenes.rooms.furnished.film import develop, pane_light, smooth
from mvstride.scenes.rooms.furnished.geometry import Material
from mvstride.scenes.rooms.furnished.home import DAYLIGHT, Home
from mvstride.scenes.rooms.furnished.surfaces import BRIGHTEST, DARKEST, Surfaces
from mvstride.scenes.rooms.furnished.textures import GAMMA, grain
from mvstride.scenes.rooms.plain.render import SUBPIXELS
from mvstride.scenes.visibility import Frame

# The first that works here is used. Mitsuba's LLVM variant is left out: it aborts on older LLVM libraries.
VARIANTS = ("cuda_ad_rgb", "scalar_rgb")
BOUNCES = 4
# A lamp is these points, as shares of its spans, which soften its shadows and do not show in the picture.
BULBS = ((-0.6, -0.2), (-0.2, 0.6), (0.6, 0.2), (0.2, -0.6))
# Pixels in one call, times samples. More would not fit a GPU's memory.
SAMPLES_AT_ONCE = 1 << 25


@cache
def mitsuba() -> Any:
    try:
        import mitsuba as mi
    except ImportError:
        raise UserError(
            "the path tracer needs Mitsuba: pip install '.[pathtracer]' in the checkout"
        ) from None
    mi.set_variant(*VARIANTS)
    return mi


def _bsdf(material: Material) -> dict[str, Any]:
    mi, albedo = mitsuba(), material.linear * (BRIGHTEST - DARKEST)
    if material.texture is grain():
        colour = {"type": "rgb", "value": (DARKEST + albedo * grain().mean).tolist()}
    else:
        texels = DARKEST + albedo * (np.asarray(material.texture.image) / 255) ** GAMMA
        colour = {"type": "bitmap", "bitmap": mi.Bitmap(texels.astype(np.float32)), "raw": True}
    inner = {"type": "principled", "base_color": colour, "roughness": 0.6 - 0.45 * material.gloss}
    if material.gloss < 0.15:
        inner = {"type": "diffuse", "reflectance": colour}
    return {"type": "twosided", "bsdf": inner}


class PathTracer:
    """Depth and masks are the ray caster's, from the same triangles."""

    def __init__(self, home: Home, surfaces: Surfaces, samples: int) -> None:
        self.surfaces, self.mesh, self.samples = surfaces, surfaces.mesh, samples
        mi, geometry = mitsuba(), surfaces.geometry
        integrator = {"type": "path", "max_depth": BOUNCES + 1, "hide_emitters": True}
        parts: dict[str, Any] = {"type": "scene", "integrator": integrator}
        order = np.argsort(geometry.material, kind="stable")
        groups = np.split(order, np.cumsum(np.bincount(geometry.material))[:-1])
        bsdfs = {material: mi.load_dict(_bsdf(material)) for material in set(geometry.materials)}
        for index, (material, chosen) in enumerate(zip(geometry.materials, groups, strict=False)):
            if not len(chosen := chosen[self.mesh.areas[chosen] > 1e-12]):
                continue
            properties = mi.Properties()
            properties["bsdf"] = bsdfs[material]
            if material.glows:
                radiance = {"type": "rgb", "value": DAYLIGHT.tolist()}
                properties["emitter"] = mi.load_dict({"type": "area", "radiance": radiance})
            mesh = mi.Mesh(f"part{index}", 3 * len(chosen), len(chosen), properties, True, True)
            buffers = mi.traverse(mesh)
            buffers["vertex_positions"] = geometry.triangles[chosen].ravel()
            buffers["vertex_texcoords"] = geometry.uv[chosen].ravel()
            buffers["faces"] = np.arange(3 * len(chosen), dtype=np.uint32)
            buffers.update()
            buffers["vertex_normals"] = geometry.normals[chosen].ravel()  # new positions reset them
            buffers.update()
            parts[f"part{index}"] = mesh
        for index, lamp in enumerate(light for light in home.lights if light.normal is None):
            for number, position in enumerate(lamp.center + BULBS @ lamp.spans):
                intensity = {"type": "rgb", "value": (lamp.intensity / len(BULBS)).tolist()}
                bulb = {"type": "point", "position": position.tolist(), "intensity": intensity}
                parts[f"lamp{index}_{number}"] = bulb | {"sampling_weight": 1 / len(BULBS)}
        self.scene = mi.load_dict(parts, optimize=False)

    def trace(self, camera: Camera) -> np.ndarray:
        """Radiance, (3, height, width), without the windows' own."""
        mi = mitsuba()
        film = {"type": "hdrfilm", "width": camera.width, "height": camera.height, "pixel_format": "rgb"}
        sensor = mi.load_dict(
            {
                "type": "perspective",
                "fov": float(np.degrees(2 * np.arctan(camera.width / 2 / camera.K[0, 0]))),
                "to_world": mi.ScalarTransform4f((camera.pose * (-1, -1, 1, 1)).tolist()),  # x left, y up
                "film": film | {"rfilter": {"type": "box"}},
            }
        )
        passes = -(-self.samples * camera.width * camera.height // SAMPLES_AT_ONCE)
        each = -(-self.samples // passes)
        total = sum(np.array(mi.render(self.scene, sensor=sensor, spp=each, seed=n)) for n in range(passes))
        return np.nan_to_num(total / passes).transpose(2, 0, 1)

    def render(self, camera: Camera) -> tuple[Frame, np.ndarray]:
        """Radiance over albedo is light, which has no fine detail, so its noise can be smoothed away.

        The albedo is looked up here. Mitsuba's `aov` integrator would take four times as long as the paths.
        """
        surfaces, size = self.surfaces, (camera.height, camera.width)
        rows, columns = np.indices(size).reshape(2, -1)
        albedo, view = np.zeros((2, 3, len(rows)), dtype=np.float32)
        for down, right in SUBPIXELS:
            hits = surfaces.cast(camera, camera.rays(rows + down, columns + right))
            colour = surfaces.albedo(hits, 2 * camera.K[0, 0]) / len(SUBPIXELS)
            glows = surfaces.glows[surfaces.geometry.material[hits.triangle]]
            albedo += colour * ~glows
            view += colour * glows
        albedo, view = (albedo + np.float32(0.03)).reshape(3, *size), view.reshape(3, *size)
        light = self.trace(camera) / albedo
        light = np.minimum(light, 10 * np.median(light))  # one lucky path would become a blotch
        hits = surfaces.cast(camera, camera.all_rays())
        guides = hits.points.reshape(3, *size), hits.normals.reshape(3, *size)
        materials = surfaces.geometry.material[hits.triangle].reshape(size)  # a sheen ends with its material
        for step in (1, 2, 4)[: 1 + (self.samples < 1024) + (self.samples < 128)]:
            light = smooth(light, *guides, ((step, 0.6),), 0.02, materials)
        samples = light.reshape(3, -1)
        radiance = light * albedo + view * pane_light(samples)[..., None]
        image = develop(radiance, samples, zlib.crc32(camera.pose.tobytes()))
        return Frame(camera, hits.depth.reshape(size), self.mesh.labels[hits.triangle].reshape(size)), image
