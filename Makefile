# MPI is default, openmpi4, openmpi5, mpich4, mpich43, mpich5, mvapich, abi or intel. A missing one is installed.
SHELL = bash
MPI ?= default
RANKS ?= 4
JOBS ?= 3
SEED ?= 1
PROGRAMS ?= 63
SOAK_FOR ?= 20m
WITH = scripts/with-mpi $(MPI)
QUIET = grep -Ev '^ *(===|--- PASS)'; exit $${PIPESTATUS[0]}
# Many jobs mostly wait, so more run at once than there are cores: so many in each of two packages. "make lint" vets.
TESTS_AT_ONCE ?= 6
TEST = go test -count=1 -vet=off -timeout=20m -p=2 -parallel=$(TESTS_AT_ONCE)
LINT = $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/mpiguard/lint/bin/golangci-lint

# FULL=1 adds the tests that need root, gigabytes, gfortran, PETSc, FFTW, HDF5, mpi4py, NumPy or VTK.
# INSTALL=1 adds those that install the module, and run the manual's code.
export TAGS = $(if $(FULL),full),$(if $(INSTALL),install)

# ONLY and SKIP choose tests by their marks, which docs/contributing.md lists. Only a plain "make test" leaves out the long ones.
SKIP ?= $(if $(FULL)$(INSTALL)$(ONLY)$(findstring -run,$(TESTFLAGS)),,long)
marked = $(shell scripts/marked $1)$(if $(filter 0,$(.SHELLSTATUS)),,$(error scripts/marked has failed))
PACKAGES ?= $(if $(ONLY),$(call marked,-packages $(ONLY)),./...)
CHOSEN = $(if $(ONLY),-run '$(call marked,$(ONLY))') $(if $(SKIP),-skip '$(call marked,$(SKIP))')

.PHONY: demo test test-short test-race test-intel test-slurm bench bench-features campaign faults soak lint api

demo:
	$(WITH) go build -o build/mpirun-demo ./cmd/mpirun-demo
	$(WITH) mpirun -n $(RANKS) build/mpirun-demo
	$(WITH) mpirun -n $(RANKS) build/mpirun-demo heat -png build/heat.png

test:
	$(if $(FULL),scripts/install openmpi4 mpich4 clients components readers)
	@$(WITH) $(TEST) $(CHOSEN) $(TESTFLAGS) $(PACKAGES)
	$(if $(and $(FULL),$(filter default openmpi4,$(MPI)),$(if $(ONLY),,all)),TAGS=petsc $(WITH) $(TEST) $(TESTFLAGS) ./examples/poisson)

test-short:
	$(MAKE) test ONLY=$(or $(ONLY),short)
	$(WITH) $(TEST) $(TESTFLAGS) ./comm

# cgo also checks every pointer that C can see.
test-race: export GOEXPERIMENT = cgocheck2
test-race:
	$(MAKE) test ONLY=race TESTFLAGS="-race $(TESTFLAGS)"
	$(WITH) $(TEST) -race -run ^Test $(TESTFLAGS) ./comm ./mpi/pool ./f2c ./errhandler

test-intel:
	$(MAKE) test MPI=intel SKIP=

# It needs root. The cluster has no way out, so everything is fetched first.
test-slurm:
	scripts/install $(MPI)
	go mod download
	TAGS=slurm scripts/with-slurm $(WITH) go test -count=1 -timeout=15m -parallel=4 $(TESTFLAGS) -run Slurm ./tests/cluster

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

# Under ULFM three runs kill 200 ranks each, and a fourth 1,000 inside agreements. mpiguard run loses 100 on each library, and a series on three hosts 500.
# Last, long transfers are interrupted while the library's threads pause at random.
FAULTS = go test -count=1 -v -timeout=0 -parallel=3 ./tests/recovery -seed $(SEED)
faults:
	TAGS=full scripts/with-mpi openmpi5 $(FAULTS) -run 'FaultsWith(Shrinking|Spares|Map)' -kills 200 | $(QUIET)
	TAGS=full scripts/with-mpi openmpi5 $(FAULTS) -run FaultsInAgreements -kills 1000 | $(QUIET)
	for mpi in openmpi4 openmpi5 mpich4 mpich5; do \
		(TAGS=full scripts/with-mpi $$mpi $(FAULTS) -run FaultsWithRestart -kills 100 | $(QUIET)) || exit; \
	done
	TAGS=full scripts/with-mpi openmpi5 $(FAULTS) -run FaultsOfASeriesUnderULFM -kills 260 | $(QUIET)
	for mpi in openmpi4 openmpi5 mpich4 mpich5; do \
		(TAGS=full scripts/with-mpi $$mpi $(FAULTS) -run FaultsOfASeriesWithRestart -kills 60 | $(QUIET)) || exit; \
	done
	mkdir -p build && gcc -O1 -shared -fPIC -o build/jitter.so tests/recovery/testdata/jitter.c
	TAGS=full scripts/with-mpi openmpi5 $(FAULTS) -exec 'env LD_PRELOAD=$(CURDIR)/build/jitter.so' -count=5 -run 'NothingIsWritten|DeferredFree' | $(QUIET)

soak:
	SOAK_FOR=$(SOAK_FOR) TAGS=soak $(WITH) go test -count=1 -v -timeout=0 -run Soak ./tests/campaign

lint:
	scripts/install lint
	scripts/marked >/dev/null
	TAGS=full,install,slurm,soak $(WITH) go vet ./...
	TAGS=full,install,slurm,soak $(WITH) $(LINT) run
	if pkg-config --exists petsc mpi 2>/dev/null; then \
		TAGS=petsc $(WITH) go vet ./examples/poisson && TAGS=petsc $(WITH) $(LINT) run ./examples/poisson; \
	fi

api:
	$(WITH) go test ./tests/project -run TestPublicAPI -update
