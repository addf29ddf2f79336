"""Between quaternions (x, y, z, w) and a car's axes, in torch."""

import torch


def rotation_axes(rotation: torch.Tensor) -> torch.Tensor:
    """Forward, right and up, along the last axis but one."""
    vector, scalar = rotation[..., None, :3], rotation[..., None, 3:]
    basis = torch.eye(3, dtype=rotation.dtype, device=rotation.device).expand(*rotation.shape[:-1], 3, 3)
    swing = 2 * torch.linalg.cross(vector.expand_as(basis), basis)
    return basis + scalar * swing + torch.linalg.cross(vector.expand_as(basis), swing)


def rotation_from(forward: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    """Forward is kept exactly, and up is made square to it."""
    forward = torch.nn.functional.normalize(forward, dim=-1)
    right = torch.nn.functional.normalize(torch.linalg.cross(up, forward), dim=-1)
    (fx, fy, fz), (rx, ry, rz) = forward.unbind(-1), right.unbind(-1)
    ux, uy, uz = torch.linalg.cross(forward, right).unbind(-1)
    # Row i is the quaternion times four times its own component i. The longest row has the least rounding.
    rows = torch.stack(
        [
            *(1 + fx - ry - uz, fy + rx, fz + ux, rz - uy),
            *(fy + rx, 1 - fx + ry - uz, rz + uy, ux - fz),
            *(fz + ux, rz + uy, 1 - fx - ry + uz, fy - rx),
            *(rz - uy, ux - fz, fy - rx, 1 + fx + ry + uz),
        ],
        dim=-1,
    ).unflatten(-1, (4, 4))
    longest = rows.diagonal(dim1=-2, dim2=-1).argmax(-1)
    return torch.nn.functional.normalize(rows.take_along_dim(longest[..., None, None], dim=-2).squeeze(-2), dim=-1)
