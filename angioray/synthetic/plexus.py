"""A capillary network with no dead ends, except where it was cut."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, depth_first_order
from scipy.spatial import Delaunay, KDTree

from angioray.synthetic.leaves import Leaves, at, clouds, depth
from angioray.synthetic.strokes import Strokes, along, distance, joined, xy

_KNOT_NODES = 20


@dataclass(frozen=True)
class Weave:
    """The character of a plexus."""

    mesh_um: float
    width_um: float
    stretch: float  # How much longer than wide a mesh is, along the radius.
    pruning: float  # The share of capillaries that have regressed.


@dataclass(frozen=True)
class Plexus:
    """Capillaries."""

    strokes: Strokes
    junctions: np.ndarray
    cut_ends: np.ndarray


def random_plexus(
    rng: np.random.Generator,
    leaves: Leaves,
    weave: Weave,
    vascular: np.ndarray,
    *,
    arteries: np.ndarray,
    veins: np.ndarray,
) -> Plexus:
    """Return the capillaries that fill the `vascular` map, and meet the given large vessels."""
    side = len(vascular)
    front = np.exp(-depth(vascular | (leaves.rim_um < 300)).clip(0) / 130)
    nodes, edges = _net(rng, leaves, weave, front)
    trunks = np.concatenate([arteries, veins])
    gap, nearest = KDTree(xy(trunks)).query(xy(nodes), distance_upper_bound=13)
    fed = np.isfinite(gap)
    nodes[fed] = trunks[nearest[fed]]
    # Along a cut, the stained vessels stop at the edge or a little short of it.
    intact = leaves.edge_um > (25 + 25 * clouds(rng, side, 500)).clip(10, 70)
    edges = edges[at(vascular, nodes)[edges].all(axis=1) & at(intact, nodes)[edges].any(axis=1)]

    middle, step = nodes[edges].mean(axis=1), np.diff(nodes[edges])[:, 0]
    crosswise = np.sin(np.angle(step) - np.angle(middle - leaves.center)) ** 2
    risk = weave.pruning * (0.3 + 1.4 * crosswise) * (1 + 0.5 * at(clouds(rng, side, 400), middle))
    risk += 0.3 * (distance(middle, arteries) < 22)
    edges = edges[rng.random(len(edges)) > risk]

    severed = ~at(intact, nodes)
    edges = _without_dead_ends(_without_islands(edges, severed, fed), severed | fed)
    edges = _without_dead_ends(_without_stalked_loops(edges, severed | fed), severed | fed)
    degree = np.bincount(edges.ravel(), minlength=len(nodes))
    for _ in range(2):  # A corner with no branch would pass for a sprout.
        nodes = _relaxed(nodes, edges, np.where(degree == 2, 0.35, 0.1) * ~(severed | fed))

    edges = np.where(severed[edges[:, :1]], edges[:, ::-1], edges)
    start, end = nodes[edges].T
    for _ in range(8):
        end = np.where(severed[edges[:, 1]] & ~at(intact, end), start + 0.75 * (end - start), end)
    strokes = _capillaries(rng, weave, front, edges, start, end)
    return Plexus(strokes, nodes[(degree > 1) & ~severed], end[severed[edges[:, 1]]])


def _net(
    rng: np.random.Generator, leaves: Leaves, weave: Weave, front: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes and (n, 2) edges of meshes that cover the retina, widest at the `front`."""
    side, pitch = len(leaves.grid), 0.72 * weave.mesh_um
    axis = np.arange(-1.1 * leaves.radius_um, 1.1 * leaves.radius_um, pitch)
    seeds = (leaves.center + axis + 1j * axis[:, None]).ravel()
    seeds += rng.uniform(-0.5, 0.5, (len(seeds), 2)) @ [pitch, 1j * pitch]
    density = 0.52 * np.exp(0.35 * clouds(rng, side, 330) + 0.5 * np.exp(-leaves.rim_um / 250))
    density *= 1 - rng.uniform(0.1, 0.55) * front
    seeds = seeds[
        (rng.random(len(seeds)) < at(density, seeds)) & (at(leaves.edge_um, seeds) > -150)
    ]

    # Meshes are made round in a distorted plane, so they come out stretched in this one.
    flow = 42 * (clouds(rng, side, 450) + 1j * clouds(rng, side, 450))
    moved = seeds - leaves.center + at(flow, seeds)
    moved *= (np.abs(moved) / 1000 + 0.05) ** (1 / weave.stretch - 1)
    triangles = Delaunay(xy(moved))
    nodes = seeds[triangles.simplices].mean(axis=1)
    edges = np.column_stack([np.arange(len(nodes)).repeat(3), triangles.neighbors.ravel()])
    edges = edges[edges[:, 0] < edges[:, 1]]
    edges = edges[np.abs(np.diff(nodes[edges])[:, 0]) < 2.6 * weave.mesh_um]
    return _relaxed(nodes, edges, np.full(len(nodes), 0.4)), edges


def _relaxed(nodes: np.ndarray, edges: np.ndarray, pull: np.ndarray) -> np.ndarray:
    """Move each node by the share `pull` of the way to the mean of its neighbors."""
    toward = np.zeros_like(nodes)
    np.add.at(toward, edges, nodes[edges[:, ::-1]] - nodes[edges])
    return nodes + pull * toward / np.bincount(edges.ravel(), minlength=len(nodes)).clip(1)


def _without_dead_ends(edges: np.ndarray, held: np.ndarray) -> np.ndarray:
    while True:
        loose = (np.bincount(edges.ravel(), minlength=len(held)) == 1) & ~held
        if not loose.any():
            return edges
        edges = edges[~loose[edges].any(axis=1)]


def _without_stalked_loops(edges: np.ndarray, held: np.ndarray) -> np.ndarray:
    """Drop the small knots that hang from one capillary: they would pass for sprouts."""
    root = len(held)
    pairs = np.where(held[edges], root, edges)
    links = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(root + 1, root + 1))
    order, parent = depth_first_order(links.tocsr(), root, directed=False)
    rank = np.zeros(root + 1, int)
    rank[order] = np.arange(len(order))

    # Tarjan's bridges: nothing in a hanging subtree has a second way to an earlier node.
    first, second = np.concatenate([pairs, pairs[:, ::-1]]).T
    back = parent[first] != second
    earliest, size = rank.copy(), np.ones(root + 1, int)
    np.minimum.at(earliest, first[back], rank[second[back]])
    hanging = np.zeros(root + 1, bool)
    for node in order[:0:-1]:
        if earliest[node] == rank[node] and size[node] < _KNOT_NODES:
            hanging[order[rank[node] : rank[node] + size[node]]] = True
        earliest[parent[node]] = min(earliest[parent[node]], earliest[node])
        size[parent[node]] += size[node]
    return edges[~hanging[pairs].any(axis=1)]


def _without_islands(edges: np.ndarray, severed: np.ndarray, fed: np.ndarray) -> np.ndarray:
    """Keep the edges that lead to a node which a large vessel feeds."""
    whole = edges[~severed[edges].any(axis=1)]
    links = coo_array((np.ones(len(whole)), tuple(whole.T)), shape=(len(fed), len(fed)))
    _, island = connected_components(links, directed=False)
    return edges[np.isin(island[edges], island[fed & ~severed]).any(axis=1)]


def _capillaries(
    rng: np.random.Generator,
    weave: Weave,
    front: np.ndarray,
    edges: np.ndarray,
    start: np.ndarray,
    end: np.ndarray,
) -> Strokes:
    """Return curved vessels that flare where they meet."""
    side = len(front)
    count, out, step = len(edges), np.linspace(0, 1, 5), (end - start)[:, None]
    bends = rng.normal(0, [0.12, 0.06], (count, 2)) @ np.sin(np.outer([1, 2], np.pi * out))
    paths = start[:, None] + step * (out + 1j * bends)
    vigor = rng.normal(0, rng.uniform(0.15, 0.28), count)
    vigor += 0.15 * at(clouds(rng, side, 110), start)
    vigor += at(front * (rng.uniform(-0.35, 0.1) + 0.15 * clouds(rng, side, 500)), start)
    width = weave.width_um * np.exp(vigor)[:, None] * rng.uniform(0.8, 1.2, (count, 4))
    level = np.exp(0.6 * vigor + rng.normal(0, 0.13, count))
    level *= np.exp(0.14 * at(clouds(rng, side, 300), start))

    # A web between each two vessels at a junction rounds the meshes.
    lead = np.concatenate([paths[:, 1] - start, paths[:, -2] - end])
    lead *= np.minimum(rng.uniform(0.9, 1.5) * weave.width_um / np.abs(lead).clip(0.1), 1.5)
    node = edges.T.ravel()
    order = np.argsort(node, kind="stable")
    pairs = np.concatenate([np.column_stack([order[:-gap], order[gap:]]) for gap in (1, 2)])
    pairs = pairs[node[pairs[:, 0]] == node[pairs[:, 1]]]
    webs = along(
        (np.concatenate([start, end]) + lead)[pairs],
        0.8 * width[pairs % count, 0].min(axis=1, keepdims=True),
        level[pairs % count].mean(axis=1, keepdims=True),
    )
    return joined([along(paths, width, level[:, None] * rng.lognormal(0, 0.12, width.shape)), webs])
