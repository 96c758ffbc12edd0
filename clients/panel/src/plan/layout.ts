/** Where a plan's steps and dependencies go in its graph. Pure. */

import { graphlib, layout, type Point } from "@dagrejs/dagre";

export const NODE = { width: 156, height: 58 };
const MOST_STEPS = 150;
const MOST_EDGES = 300;

interface Dependent {
  id: string;
  depends_on: string[];
}

export interface Layout {
  width: number;
  height: number;
  /** Each step's top left corner. */
  places: Map<string, Point>;
  edges: { from: string; to: string; path: string }[];
}

/** More would take seconds to lay out, and nobody could read it. */
export function isDrawable(steps: Dependent[]): boolean {
  return steps.length <= MOST_STEPS && directDependencies(steps).length <= MOST_EDGES;
}

export function layOut(steps: Dependent[]): Layout {
  const graph = new graphlib.Graph();
  graph.setGraph({ rankdir: "LR", nodesep: 12, edgesep: 8, ranksep: 36, marginx: 14, marginy: 14 });
  // The library stacks them from the bottom up.
  for (const { id } of steps.toReversed()) graph.setNode(key(id), { ...NODE });
  const pairs = directDependencies(steps);
  const depths = new Map<string, number>();
  const depth = (id: string): number => {
    const before = depths.has(id) ? [] : pairs.filter(([, to]) => to === id);
    if (!depths.has(id)) depths.set(id, Math.max(0, ...before.map(([from]) => depth(from) + 1)));
    return depths.get(id) ?? 0;
  };
  // Each step is in the first column that it could run in.
  for (const [from, to] of pairs.toReversed()) {
    graph.setEdge(key(from), key(to), { minlen: depth(to) - depth(from) });
  }
  layout(graph);
  const centre = (id: string): Point => graph.node(key(id));
  const corner = ({ x, y }: Point) => ({ x: x - NODE.width / 2, y: y - NODE.height / 2 });
  const edges = pairs.map(([from, to]) => {
    const [start, end] = [centre(from), centre(to)];
    const points: Point[] = graph.edge(key(from), key(to)).points;
    // Every other point is in a column of steps that the edge must pass between.
    const passes = points.slice(1, -1).filter((_, index) => index % 2);
    const across = ({ x, y }: Point) => `${x - NODE.width / 2},${y} H${x + NODE.width / 2}`;
    let path = `M${start.x + NODE.width / 2},${start.y}`;
    let last = start;
    for (const point of [...passes, end]) {
      const middle = (last.x + point.x) / 2;
      const arrival = point === end ? `${end.x - NODE.width / 2},${end.y}` : across(point);
      path += ` C${middle},${last.y} ${middle},${point.y} ${arrival}`;
      last = point;
    }
    return { from, to, path };
  });
  const { width = 0, height = 0 } = graph.graph();
  return { width, height, edges, places: new Map(steps.map(({ id }) => [id, corner(centre(id))])) };
}

/** A dependency that others imply says nothing more, and would only clutter the graph. */
function directDependencies(steps: Dependent[]): [string, string][] {
  const direct = new Map(steps.map((step) => [step.id, step.depends_on]));
  const known = new Map<string, Set<string>>();
  const ancestors = (id: string): Set<string> => {
    const found =
      known.get(id) ?? new Set(direct.get(id)?.flatMap((one) => [one, ...ancestors(one)]));
    known.set(id, found);
    return found;
  };
  return steps.flatMap(({ id, depends_on }) =>
    [...new Set(depends_on)]
      .filter((one) => !depends_on.some((other) => ancestors(other).has(one)))
      .map((one): [string, string] => [one, id]),
  );
}

/** The library keeps nodes in plain objects, where an id such as "constructor" is taken. */
function key(id: string): string {
  return `step ${id}`;
}
