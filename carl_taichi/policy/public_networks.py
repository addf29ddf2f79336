"""The networks of Nexto, Necto and Element. Their parameters are in the order of the released files'."""

import math

import torch
from torch import Tensor, nn

from carl_taichi.constants.actions import CONTROL_COUNT, RLGYM_ACTIONS
from carl_taichi.policy.networks import IMPOSSIBLE, mlp

ENTITY_SIZE, WIDTH, HEADS = 24, 128, 4
ELEMENT_INPUTS, ELEMENT_WIDTH, ELEMENT_DEPTH = 107, 256, 5
ACTION_EMBEDDING = 32


class _Block(nn.Module):
    """Multi-head attention of one query over the entities, then a feed-forward layer. Both are residual."""

    def __init__(self, hidden: int, *, has_norms: bool) -> None:
        super().__init__()
        self.projections, self.attended = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.feed_forward = nn.Sequential(nn.Linear(WIDTH, hidden), nn.ReLU(), nn.Linear(hidden, WIDTH))
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) if has_norms else nn.Identity() for _ in range(3))

    def forward(self, query: Tensor, entities: Tensor, absent: Tensor) -> Tensor:
        """With one query, it is far cheaper to take it through the keys' projection than to project each entity."""
        to_query, to_key, to_value = self.projections.weight.view(3, HEADS, -1, WIDTH)
        query_bias, _, value_bias = self.projections.bias.view(3, HEADS, -1)  # the keys' shifts all scores alike
        entities = self.norms[1](entities)
        asked = torch.einsum("bw,hdw->bhd", self.norms[0](query), to_query) + query_bias
        scores = torch.einsum("bhd,hdw->bhw", asked, to_key) @ entities.mT / math.sqrt(WIDTH // HEADS)
        mixed = scores.masked_fill(absent[:, None], -math.inf).softmax(-1) @ entities
        query = query + self.attended((torch.einsum("bhw,hdw->bhd", mixed, to_value) + value_bias).flatten(1))
        return query + self.feed_forward(self.norms[2](query))


class _Perceiver(nn.Module):
    def __init__(self, *blocks: _Block) -> None:
        super().__init__()
        self.query, self.entities = mlp([ENTITY_SIZE + CONTROL_COUNT, WIDTH, WIDTH]), mlp([ENTITY_SIZE, WIDTH, WIDTH])
        self.blocks = nn.ModuleList(blocks)

    def forward(self, query: Tensor, entities: Tensor, absent: Tensor) -> Tensor:
        query, entities = self.query(query), self.entities(entities)
        for block in self.blocks:
            query = block(query, entities, absent)
        return query.relu()


class NextoNetwork(nn.Module):
    """Like the other two, it gives logits of shape (rows, slots, choices)."""

    table: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.body = _Perceiver(_Block(4 * WIDTH, has_norms=True), _Block(4 * WIDTH, has_norms=True))
        self.actions = mlp([CONTROL_COUNT, *[ACTION_EMBEDDING] * 3])
        self.wish = nn.Linear(WIDTH, ACTION_EMBEDDING)
        self.register_buffer("table", torch.tensor(RLGYM_ACTIONS, dtype=torch.float32), persistent=False)

    def forward(self, *observation: Tensor) -> Tensor:
        return (self.wish(self.body(*observation)) @ self.actions(self.table).T)[:, None]


class NectoNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body, self.output = _Perceiver(_Block(2 * WIDTH, has_norms=False)), nn.Linear(WIDTH, 2 * 3 + 3 * 2)

    def forward(self, *observation: Tensor) -> Tensor:
        return _axes_and_buttons(*self.output(self.body(*observation)).chunk(2, dim=1))


class ElementNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = mlp([ELEMENT_INPUTS, *[ELEMENT_WIDTH] * ELEMENT_DEPTH])
        self.axes, self.buttons = nn.Linear(ELEMENT_WIDTH, 5 * 3), nn.Linear(ELEMENT_WIDTH, 3 * 2)

    def forward(self, observation: Tensor) -> Tensor:
        hidden = self.body(observation)
        return _axes_and_buttons(self.axes(hidden), self.buttons(hidden))


def _axes_and_buttons(axes: Tensor, buttons: Tensor) -> Tensor:
    """An axis has three choices, and a button two."""
    padded = nn.functional.pad(buttons.unflatten(1, (-1, 2)), (0, 1), value=IMPOSSIBLE)
    return torch.cat([axes.unflatten(1, (-1, 3)), padded], dim=1)
