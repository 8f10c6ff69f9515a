package peer

import (
	"iter"
	"time"

	"github.com/mpiguard/mpiguard/internal/process/wire"
)

// Survey is a question of type Q that goes down the tree to every rank, whose
// answers of type A are merged on their way back.
type Survey[Q, A any] struct{ name string }

type surveyTopic struct {
	answer func(origin int, question []byte) []byte
	merge  func(answers [][]byte) []byte
	// durable questions are also left for ranks that do not answer.
	durable bool
}

// NewSurvey defines a survey. Call it while packages initialize. The functions
// run on the poller, and must not block. A question can arrive twice.
func NewSurvey[Q, A any](name string, durable bool, answer func(origin int, question Q) A, merge func([]A) A) Survey[Q, A] {
	process.surveys[name] = surveyTopic{
		durable: durable,
		answer: func(origin int, body []byte) []byte {
			question, _ := wire.Decode[Q](body)
			return wire.Encode(answer(origin, question))
		},
		merge: func(bodies [][]byte) []byte {
			answers := make([]A, len(bodies))
			for i, body := range bodies {
				answers[i], _ = wire.Decode[A](body)
			}
			return wire.Encode(merge(answers))
		},
	}
	return Survey[Q, A]{name}
}

// NewOrder is NewSurvey for a question that has no answer.
func NewOrder[Q any](name string, durable bool, act func(Q)) Survey[Q, bool] {
	answer := func(_ int, q Q) bool { act(q); return true }
	return NewSurvey(name, durable, answer, func([]bool) bool { return true })
}

// Ask puts the question to every live peer, this one included. It also returns
// the ranks that did not answer. Without a poller it asks this rank alone.
func (s Survey[Q, A]) Ask(q Q) (merged A, silent []int) {
	body := wire.Encode(q)
	p := running.Load()
	if p == nil {
		merged, _ = wire.Decode[A](process.surveys[s.name].answer(0, body))
		return merged, nil
	}
	result := make(chan message, 1)
	p.do(func() {
		m := message{Kind: question, Topic: s.name, Body: body, Origin: p.own, Last: p.Peers.Len() - 1}
		p.spread(m, func(body []byte, silent []int) { result <- message{Body: body, Silent: silent} })
	})
	select {
	case m := <-result:
		merged, _ = wire.Decode[A](m.Body)
		return merged, p.Peers.Ranks(m.Silent)
	case <-p.stopped:
		return merged, nil
	}
}

// openSurvey is a question that this rank has passed on.
type openSurvey struct {
	question message
	answers  [][]byte
	silent   []int
	// pending counts the branches that have yet to answer, and this rank until it has.
	pending int
	// finish is called once no branch is open.
	finish func(*openSurvey)
}

// branch is a child, and the distances that it answers for.
type branch struct {
	survey      *openSurvey
	first, last int
	send        *pendingSend
}

// spread passes a question on to the ranks that this one answers for, and calls reply with the merged answers.
func (p *Poller) spread(m message, reply func(body []byte, silent []int)) {
	survey := &openSurvey{question: m, pending: 1, finish: func(survey *openSurvey) { reply(process.surveys[m.Topic].merge(survey.answers), survey.silent) }}
	p.cover(survey, m.First+1, m.Last)
	survey.answers = append(survey.answers, process.surveys[m.Topic].answer(p.Peers.Rank(m.Origin), m.Body))
	survey.closeOne()
}

func (survey *openSurvey) closeOne() {
	survey.pending--
	if survey.pending == 0 {
		survey.finish(survey)
	}
}

// divide cuts the distances from first to last into at most fanOut ranges. The first of each answers for it.
func divide(first, last int) iter.Seq2[int, int] {
	return func(yield func(first, last int) bool) {
		width := (last - first + fanOut) / fanOut
		for at := first; at <= last && yield(at, min(at+width-1, last)); {
			at += width
		}
	}
}

// cover asks the ranks at the distances from first to last, through one child for each range.
func (p *Poller) cover(survey *openSurvey, first, last int) {
	m := survey.question
	for m.First, m.Last = range divide(first, last) {
		child := (m.Origin + m.First) % p.Peers.Len()
		if p.dead[child] || !process.surveys[m.Topic].durable && p.unreachable(child) {
			p.bypass(survey, child, m.First, m.Last)
			continue
		}
		p.openBranch(survey, child, m)
	}
}

// openBranch sends a message to which the survey awaits an answer.
func (p *Poller) openBranch(survey *openSurvey, to int, m message) {
	p.branched++
	m.Branch = p.branched
	p.branches[m.Branch] = &branch{survey, m.First, m.Last, p.send(to, m)}
	survey.pending++
}

// bypass asks the rest of the range of a child that is dead or silent.
func (p *Poller) bypass(survey *openSurvey, child, first, last int) {
	if !p.dead[child] {
		survey.silent = append(survey.silent, child)
	}
	p.cover(survey, first+1, last)
}

func (p *Poller) collect(m message) {
	if b, awaited := p.branches[m.Branch]; awaited {
		delete(p.branches, m.Branch)
		b.survey.answers = append(b.survey.answers, m.Body)
		b.survey.silent = append(b.survey.silent, m.Silent...)
		b.survey.closeOne()
	}
}

// trackBranches pings the children that take long, which tells one that waits
// for its own children from one that has stopped.
func (p *Poller) trackBranches() {
	for id, b := range p.branches {
		switch {
		case p.overdue(b.send):
			delete(p.branches, id)
			p.bypass(b.survey, b.send.to, b.first, b.last)
			b.survey.closeOne()
		case b.send.delivered() && time.Since(b.send.sent) > p.answerLimit:
			b.send = p.send(b.send.to, message{Kind: ping})
		}
	}
}
