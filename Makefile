# MPI is default, openmpi4, openmpi5, mpich4, mpich43, mpich5, mvapich, abi or intel. A missing one is installed.
SHELL = bash
MPI ?= default
RANKS ?= 4
JOBS ?= 3
SEED ?= 1
PROGRAMS ?= 63
PACKAGES ?= ./...
SOAK_FOR ?= 20m
WITH = scripts/with-mpi $(MPI)
QUIET = grep -Ev '^ *(===|--- PASS)'; exit $${PIPESTATUS[0]}
# Many jobs mostly wait, so more run at once than there are cores. "make lint" vets.
TEST = go test -count=1 -vet=off -timeout=20m -parallel=6
LINT = $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/mpiguard/lint/bin/golangci-lint

# FULL=1 adds the tests that need root, gigabytes, gfortran, PETSc, FFTW, HDF5, mpi4py, NumPy or VTK.
# INSTALL=1 adds those that install the module, and run the manual's code.
export TAGS = $(if $(FULL),full),$(if $(INSTALL),install)

.PHONY: demo test test-short test-race test-intel test-slurm bench bench-features campaign faults soak lint api

demo:
	$(WITH) go build -o build/mpirun-demo ./cmd/mpirun-demo
	$(WITH) mpirun -n $(RANKS) build/mpirun-demo
	$(WITH) mpirun -n $(RANKS) build/mpirun-demo heat -png build/heat.png

test:
	$(if $(FULL),scripts/install openmpi4 mpich4 clients components readers)
	$(WITH) $(TEST) $(TESTFLAGS) $(PACKAGES)
	$(if $(and $(FULL),$(filter default openmpi4,$(MPI))),TAGS=petsc $(WITH) $(TEST) $(TESTFLAGS) ./examples/poisson)

# Every quirk's test, the demo's failures, and the endings.
SHORT = EveryKind|ExitWithout|AfterFinalize|AbortBeats|PanicOnOne|UnhandledSignal|CrashReports|KeepsItsSignal|TruncationStays|EveryOperation|KeepNaN|TestCollectives|Leaks|WindowsOfUnequal|WindowOverASlice|AtomicsOnEvery|FileNames|ReadAndWrite|SizeLimit|ForeignFailure|OwnersFinalize|Derived|ListsTheQuirks|OneOfThree|TruncatedCollectives|ManyPending|EveryRow|DoNotCross

test-short:
	$(WITH) $(TEST) $(TESTFLAGS) -run '$(SHORT)' ./tests ./comm

# The tests in which goroutines share something, under the race detector. cgo also checks every pointer that C can see.
SHARING = Race|Request|WaitSome|Window|Atomic|Collectives$$|EveryRow|Adopted|MPIAllows|Leaks|Notify|Goroutines|Value|StrictFindsConflicts|Recorder|ProfileCounts|HangsOfAPart|Survives|ByHand|OrdinaryErrors|Interrupts|Pinning|OrderAndWidth|Cancels|Concurrent|Table|SeriesSaves|SeriesOnTheHosts

test-race:
	GOEXPERIMENT=cgocheck2 $(WITH) go test -race -count=1 -timeout=15m -parallel=6 $(TESTFLAGS) -run '$(SHARING)' ./tests ./comm ./mpi/pool ./f2c ./errhandler

test-intel:
	$(MAKE) test MPI=intel

# It needs root. The cluster has no way out, so everything is fetched first.
test-slurm:
	scripts/install $(MPI)
	go mod download
	TAGS=slurm scripts/with-slurm $(WITH) go test -count=1 -timeout=15m -parallel=4 $(TESTFLAGS) -run Slurm ./tests

# Whole jobs against a C program. The tables have a column for each library that has been run.
bench:
	$(WITH) go build -o build/bench ./tests/bench
	$(WITH) build/bench -twin $(BENCHFLAGS)

# The figures of the other features, and the loops within one job, for tuning. That takes several minutes.
bench-features:
	scripts/install mpi4py
	$(WITH) go build -o build/bench ./tests/bench
	$(WITH) build/bench -jobs $(JOBS) $(BENCHFLAGS)
	go test -run '^$$' -bench . -benchtime 1x ./internal/diagnosis/hang ./internal/diagnosis/flight ./internal/calls/boxes
	go test -run '^$$' -bench . -benchtime 25x ./internal/process/launcher

# Each program gives four jobs: two correct ones, and two with a failure.
campaign:
	$(WITH) go test -count=1 -v -timeout=0 -parallel=6 $(TESTFLAGS) ./tests/campaign -library $(MPI) -seed $(SEED) -programs $(PROGRAMS) | $(QUIET)

# Under ULFM three runs kill 200 ranks each, and mpiguard run loses 100 on each library. A series on three hosts then loses 500.
FAULTS = go test -count=1 -v -timeout=0 -parallel=3 ./tests -seed $(SEED)
faults:
	TAGS=full scripts/with-mpi openmpi5 $(FAULTS) -run 'FaultsWith(Shrinking|Spares|Map)' -kills 200 | $(QUIET)
	for mpi in openmpi4 openmpi5 mpich4 mpich5; do \
		(TAGS=full scripts/with-mpi $$mpi $(FAULTS) -run FaultsWithRestart -kills 100 | $(QUIET)) || exit; \
	done
	TAGS=full scripts/with-mpi openmpi5 $(FAULTS) -run FaultsOfASeriesUnderULFM -kills 260 | $(QUIET)
	for mpi in openmpi4 openmpi5 mpich4 mpich5; do \
		(TAGS=full scripts/with-mpi $$mpi $(FAULTS) -run FaultsOfASeriesWithRestart -kills 60 | $(QUIET)) || exit; \
	done

soak:
	SOAK_FOR=$(SOAK_FOR) TAGS=soak $(WITH) go test -count=1 -v -timeout=0 -run Soak ./tests/campaign

lint:
	scripts/install lint
	TAGS=full,install,slurm,soak $(WITH) go vet ./...
	TAGS=full,install,slurm,soak $(WITH) $(LINT) run
	if pkg-config --exists petsc mpi 2>/dev/null; then \
		TAGS=petsc $(WITH) go vet ./examples/poisson && TAGS=petsc $(WITH) $(LINT) run ./examples/poisson; \
	fi

api:
	$(WITH) go test ./tests -run TestPublicAPI -update
