# MPI is default, openmpi4, openmpi5, mpich4 or mpich5. A missing one is installed.
MPI ?= default
RANKS ?= 4
JOBS ?= 3
SEED ?= 1
WITH = scripts/with-mpi $(MPI)
LINT = $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/mpiguard/lint/bin/golangci-lint

# FULL=1 adds the tests that need root, gigabytes, gfortran or HDF5.
# INSTALL=1 adds those that install the module, and run the manual's code.
export TAGS = $(if $(FULL),full),$(if $(INSTALL),install)

.PHONY: demo test bench faults lint api

demo:
	$(WITH) go build -o build/mpirun-demo ./cmd/mpirun-demo
	$(WITH) mpirun -n $(RANKS) build/mpirun-demo
	$(WITH) mpirun -n $(RANKS) build/mpirun-demo heat -png build/heat.png

# Many jobs mostly wait, so more run at once than there are cores.
test:
	$(if $(FULL),scripts/install openmpi4 mpich4 clients)
	$(WITH) go test -count=1 -timeout=15m -parallel=4 $(TESTFLAGS) ./...

bench:
	scripts/install mpi4py
	$(WITH) go build -o build/bench ./tests/bench
	$(WITH) build/bench -jobs $(JOBS) -plot build/latency.svg
	go test -run '^$$' -bench . ./internal/hang

faults:
	TAGS=full scripts/with-mpi openmpi5 go test -count=1 -v -timeout=30m ./tests -run FaultsUnderULFM -faults 100 -seed $(SEED)
	for mpi in openmpi4 openmpi5 mpich4 mpich5; do \
		TAGS=full scripts/with-mpi $$mpi go test -count=1 -v -timeout=30m ./tests -run FaultsWithRestart -faults 25 -seed $(SEED) || exit; \
	done

lint:
	scripts/install lint
	TAGS=full,install $(WITH) go vet ./...
	TAGS=full,install $(WITH) $(LINT) run

api:
	$(WITH) go test ./tests -run TestPublicAPI -update
