package harness

import "time"

// Strict turns on every check.
const Strict = "MPIGUARD_CHECK=Strict"

// LongEnough is more than a proof takes, and more than hang_report.
const LongEnough = 3300 * time.Millisecond

// OutlastsAProof is a wait within which a false proof would end the job.
const OutlastsAProof = 4500 * time.Millisecond
