-- A database as the first release wrote it. Every later release must open it: never edit this file.
PRAGMA application_id = 1263818062;
PRAGMA user_version = 1;
CREATE TABLE targets (
  id INTEGER PRIMARY KEY,
  key TEXT NOT NULL UNIQUE,
  kind TEXT NOT NULL,
  model TEXT NOT NULL,
  isa TEXT NOT NULL,
  threads INTEGER NOT NULL,
  cache TEXT NOT NULL,
  compiler TEXT NOT NULL,
  flags TEXT NOT NULL,
  driver TEXT NOT NULL,
  limits TEXT NOT NULL,
  tf32 INTEGER NOT NULL,
  cores INTEGER NOT NULL,
  device_index INTEGER NOT NULL,
  default_cache TEXT NOT NULL,
  last_seen INTEGER NOT NULL,
  roofline TEXT NOT NULL DEFAULT ''
) STRICT;
CREATE TABLE kernels (
  id INTEGER PRIMARY KEY,
  key TEXT NOT NULL UNIQUE,
  name TEXT NOT NULL,
  definition BLOB NOT NULL,
  structure INTEGER NOT NULL,
  outline INTEGER NOT NULL,
  scale REAL NOT NULL,
  extents TEXT NOT NULL
) STRICT;
CREATE TABLE trials (
  id INTEGER PRIMARY KEY,
  kernel_id INTEGER NOT NULL REFERENCES kernels,
  target_id INTEGER NOT NULL REFERENCES targets,
  generator INTEGER NOT NULL,
  space TEXT NOT NULL,
  phase TEXT NOT NULL,
  schedule TEXT NOT NULL,
  config TEXT NOT NULL,
  outcome TEXT NOT NULL,
  time_ms REAL NOT NULL,
  runs INTEGER NOT NULL,
  message TEXT NOT NULL,
  created INTEGER NOT NULL
) STRICT;
CREATE INDEX trials_by_kernel ON trials (kernel_id, target_id, created);
CREATE TABLE searches (
  id INTEGER PRIMARY KEY,
  kernel_id INTEGER NOT NULL REFERENCES kernels,
  target_id INTEGER NOT NULL REFERENCES targets,
  generator INTEGER NOT NULL,
  space TEXT NOT NULL,
  seconds_granted REAL NOT NULL,
  trials_granted INTEGER NOT NULL,
  seconds_had REAL NOT NULL,
  trials_had INTEGER NOT NULL,
  ending TEXT NOT NULL,
  schedule TEXT NOT NULL,
  config TEXT NOT NULL,
  time_ms REAL NOT NULL,
  baseline_ms REAL NOT NULL,
  created INTEGER NOT NULL
) STRICT;
CREATE INDEX searches_by_kernel ON searches (kernel_id, target_id);
CREATE TABLE winners (
  kernel_id INTEGER NOT NULL REFERENCES kernels,
  target_id INTEGER NOT NULL REFERENCES targets,
  kernel_key TEXT NOT NULL,
  structure INTEGER NOT NULL,
  outline INTEGER NOT NULL,
  scale REAL NOT NULL,
  generator INTEGER NOT NULL,
  raced INTEGER NOT NULL,
  schedule TEXT NOT NULL,
  config TEXT NOT NULL,
  time_ms REAL NOT NULL,
  baseline_ms REAL NOT NULL,
  spread REAL NOT NULL,
  created INTEGER NOT NULL,
  scratch_bytes INTEGER NOT NULL,
  launches TEXT NOT NULL,
  source TEXT NOT NULL,
  PRIMARY KEY (kernel_id, target_id)
) STRICT;
CREATE INDEX winners_by_key
  ON winners (kernel_key, target_id, generator, time_ms, baseline_ms, schedule);
CREATE INDEX winners_by_structure ON winners (target_id, structure, scale, kernel_id);
CREATE INDEX winners_by_outline ON winners (target_id, outline, scale, kernel_id);
CREATE TABLE tokens (
  name TEXT PRIMARY KEY,
  role TEXT NOT NULL,
  hash TEXT NOT NULL UNIQUE,
  created INTEGER NOT NULL,
  revoked INTEGER NOT NULL
) STRICT;
CREATE TABLE jobs (
  id TEXT PRIMARY KEY,
  client TEXT NOT NULL,
  request BLOB NOT NULL,
  seconds_used REAL NOT NULL,
  created INTEGER NOT NULL
) STRICT;

INSERT INTO targets VALUES (1, '169c0cb8160ffa8e1b1778bb34e7173b23aab2b1550325864a7043b4107ff88b',
  'cpu', 'Example CPU', 'avx2', 2, 'warm', 'gcc 12.2.0', '["-O2","-fopenmp"]', '',
  '{"l1_bytes":32768,"l2_bytes":524288,"vector_bytes":32,"vector_registers":16,
    "compute_units":0,"warp_threads":0,"block_threads":0,"thread_registers":0,"block_registers":0,
    "shared_bytes":0,"grid_blocks":0}', 0, 8, 0, 'warm', 1000,
  '{"gflops":90.0,"gbps":[[1048576,40.0]]}');
INSERT INTO kernels VALUES (1, 'kernel-key', 'scale', x'', 11, 12, 10.0, '[1024]');
INSERT INTO trials VALUES
  (1, 1, 1, 1, 'space-key', 'baseline', 'plain', '{"knob":1}', 'ok', 4.0, 5, '', 1000),
  (2, 1, 1, 1, 'space-key', 'search', 'broken', '{"knob":2}', 'crash', 0.0, 0, 'SIGSEGV', 1001),
  (3, 1, 1, 1, 'space-key', 'race', 'tiled', '{"knob":4}', 'ok', 2.5, 9, '', 1002);
INSERT INTO searches VALUES
  (1, 1, 1, 1, 'space-key', 10.0, 0, 1.5, 3, 'exhausted', 'tiled', '{"knob":4}', 2.5, 4.0, 1003);
INSERT INTO winners VALUES
  (1, 1, 'kernel-key', 11, 12, 10.0, 1, 1, 'tiled', '{"knob":4}', 2.5, 4.0, 0.01, 1002, 64, '[]',
   'static void kt_kernel(void) {}');
INSERT INTO tokens VALUES ('ci', 'tune', 'token-hash', 1004, 0);
