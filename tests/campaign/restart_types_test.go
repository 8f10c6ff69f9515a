package campaign

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"reflect"
	"time"
)

//nolint:unused // Reflection fills the unexported fields.
type (
	origin struct {
		cell [2]int16
		Seen bool
	}
	// particle has padding, unexported fields, and an embedded struct in lower case.
	particle struct {
		id int8
		origin
		Place [3]float64
		spin  complex64
	}
	stamped struct {
		time.Time
		Energy float64
	}
	options struct {
		Limit   *int
		Verbose *bool
		Shift   *float64
		Maybe   []*float32
		Scale   float64
	}
	history struct {
		Rows   [][]float64
		Bytes  []byte
		ByName map[string][]int32
		Seen   map[[2]int8]struct{}
	}
	private struct {
		origin
		Name    string
		weights map[int]float64
	}
	generators struct {
		Count  big.Int
		Factor *big.Int
		Random *rand.PCG
	}
	tree struct {
		Label       string
		Left, Right *tree
	}
	// ring is a cycle.
	ring struct {
		Weight float64
		Next   *ring
	}
	tagged struct {
		Total float64
		Done  chan int `mpi:"-"`
	}
	// boxes holds the types that a seed has generated.
	boxes struct {
		First, Second any
		Rest          []any
	}

	withChannel struct {
		Total float64
		Done  chan int
	}
	withCallback struct {
		Total float64
		Hooks map[string]func()
	}

	// A later version of the program has renamed a field of thermostat, or added one.
	thermostat        struct{ Steps, Energy float64 }
	renamedThermostat struct{ Steps, Power float64 }
	grownThermostat   struct {
		Steps  float64
		Note   string `campaign:"new"`
		Energy float64
	}
)

// valueType is a type that an item can have.
type valueType struct {
	goType reflect.Type
	// first makes the item's state in the job that is killed, and resumed in those that go on.
	first, resumed func(*itemPlan, *restartRank) state
}

func typeOf[T any]() valueType { return changingType[T, T]() }

func changingType[T, Later any]() valueType {
	return valueType{reflect.TypeFor[T](), newState[T], newState[Later]}
}

var (
	// plainTypes have no pointers, and so suit every kind of item.
	plainTypes = []valueType{
		typeOf[float64](), typeOf[int16](), typeOf[[3]float32](), typeOf[complex128](), typeOf[particle](), typeOf[rand.PCG](),
	}
	// richTypes suit only an Encoded or a PerRank.
	richTypes = []valueType{
		typeOf[stamped](), typeOf[options](), typeOf[history](), typeOf[private](), typeOf[generators](), typeOf[*big.Int](), typeOf[*rand.PCG](),
		typeOf[*float64](), typeOf[[]string](), typeOf[map[string]float64](), typeOf[*tree](), typeOf[ring](), typeOf[tagged](),
		typeOf[any](), typeOf[boxes](), typeOf[boxes](), changingType[thermostat, grownThermostat](),
	}
	impossibleTypes = []valueType{typeOf[withChannel](), typeOf[withCallback]()}
	renamedType     = changingType[thermostat, renamedThermostat]()
)

// generateType composes a type that no source file has. Such a type can only lie in an interface.
func generateType(random *rand.Rand, depth int) reflect.Type {
	if depth == 0 {
		return pick(random, pick(random, plainTypes, richTypes)...).goType
	}
	inner := generateType(random, depth-1)
	switch random.IntN(6) {
	case 0:
		return reflect.PointerTo(inner)
	case 1:
		return reflect.SliceOf(inner)
	case 2:
		return reflect.ArrayOf(random.IntN(3), inner)
	case 3:
		return reflect.MapOf(pick(random, reflect.TypeFor[string](), reflect.TypeFor[uint8](), reflect.TypeFor[origin]()), inner)
	case 4:
		return generateStruct(random, depth-1)
	}
	return inner
}

func generateStruct(random *rand.Rand, depth int) reflect.Type {
	fields := make([]reflect.StructField, 1+random.IntN(3))
	for i := range fields {
		fields[i] = reflect.StructField{Name: fmt.Sprint("Field", i), Type: generateType(random, depth)}
	}
	return reflect.StructOf(fields)
}
