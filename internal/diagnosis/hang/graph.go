package hang

import (
	"slices"
	"sort"
)

// graph says who waits for whom. The first nodes are the ranks. The others stand
// for sets of ranks, so that n ranks waiting for n others take 2n edges.
type graph struct {
	ranks int
	edges [][]int32
}

func (g *graph) node() int {
	g.edges = append(g.edges, nil)
	return len(g.edges) - 1
}

func (g *graph) link(from, to int) { g.edges[from] = append(g.edges[from], int32(to)) }

// waits builds the graph from the messages and collectives that the ranks wait in.
func (a *analysis) waits() *graph {
	g := &graph{a.size, make([][]int32, a.size, a.size+len(a.Positions))}
	for _, kind := range []Kind{Send, Receive} {
		a.each(kind, func(group *Group, rank, peer int) {
			if peer != Any && !group.Background && (!group.Maybe || a.standstill && a.done == 0) && !a.inTransit(group, rank, peer) {
				g.link(rank, peer)
			}
		})
	}

	// Node upTo[id]+i stands for the ranks of an object's first i+1 positions.
	upTo := map[uint64]int{}
	for _, c := range a.collectives {
		positions := a.positions[c.id]
		if _, built := upTo[c.id]; !built {
			upTo[c.id] = g.chain(positions)
		}
		behind := sort.Search(len(positions), func(i int) bool { return positions[i].Entered >= c.sequence })
		g.linkCollective(c.groups, upTo[c.id]+behind-1, behind > 0)
	}
	for _, edges := range g.edges {
		slices.Sort(edges)
	}
	return g
}

// chain adds a node for each position, which leads to the ranks that are there and to the node before it. It returns the first.
func (g *graph) chain(positions []RanksAtPosition) (first int) {
	first = len(g.edges)
	for i, at := range positions {
		node := g.node()
		if i > 0 {
			g.link(node, node-1)
		}
		for rank := range at.Ranks.all() {
			g.link(node, rank)
		}
	}
	return first
}

// linkCollective makes the ranks in a collective wait for those that are behind, and
// for those that are in another call.
func (g *graph) linkCollective(groups []*Group, behind int, anyBehind bool) {
	callers := map[string]int{}
	differ := differInCalls(groups)
	for _, group := range groups {
		_, known := callers[group.Op]
		if differ && !known {
			callers[group.Op] = g.node()
		}
	}
	for _, group := range groups {
		for rank := range group.members() {
			if anyBehind {
				g.link(rank, behind)
			}
			for op, node := range callers {
				if op == group.Op {
					g.link(node, rank)
				} else {
					g.link(rank, node)
				}
			}
		}
	}
}

// cycle returns the ranks of a short cycle, the lowest first, or nil.
func (g *graph) cycle() []int {
	start, found := g.nodeOnCycle()
	if !found {
		return nil
	}
	cameFrom := make([]int32, len(g.edges))
	seen := make([]bool, len(g.edges))
	for queue := []int32{start}; !seen[start]; queue = queue[1:] {
		for _, next := range g.edges[queue[0]] {
			if !seen[next] {
				seen[next], cameFrom[next] = true, queue[0]
				queue = append(queue, next)
			}
		}
	}
	var ranks []int
	for node, first := start, true; first || node != start; node, first = cameFrom[node], false {
		if int(node) < g.ranks {
			ranks = append(ranks, int(node))
		}
	}
	slices.Reverse(ranks)
	lowest := slices.Index(ranks, slices.Min(ranks))
	return slices.Concat(ranks[lowest:], ranks[:lowest])
}

// nodeOnCycle searches depth first, without recursion: a chain can span every rank.
func (g *graph) nodeOnCycle() (int32, bool) {
	onPath := make([]bool, len(g.edges))
	tried := make([]int32, len(g.edges))
	var path []int32
	for root := range int32(g.ranks) {
		for path = append(path, root); len(path) > 0; {
			node := path[len(path)-1]
			onPath[node] = int(tried[node]) < len(g.edges[node])
			if !onPath[node] {
				path = path[:len(path)-1]
				continue
			}
			next := g.edges[node][tried[node]]
			if onPath[next] {
				return next, true
			}
			tried[node]++
			path = append(path, next)
		}
	}
	return 0, false
}
