-- A database of version 2, as tuning wrote it. Every later release must open it: never edit this file.
PRAGMA application_id = 1263818062;
PRAGMA user_version = 2;
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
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
INSERT INTO targets VALUES(1,'8953fd2233309dd6a7ec99744979665cd7cbaae8716d7cbd05edaec1c3057ae4','cpu','AMD EPYC (family 25 model 1)','sse2',1,'warm','gcc 12.2.0','["-O2","-march=x86-64","-ffp-contract=fast","-fno-math-errno","-fno-trapping-math","-fno-tree-vectorize","-fopenmp"]','','{"block_registers":0,"block_threads":0,"compute_units":0,"grid_blocks":0,"l1_bytes":32768,"l2_bytes":524288,"shared_bytes":0,"thread_registers":0,"vector_bytes":16,"vector_registers":16,"warp_threads":0}',0,2,0,'warm',1798537942739,'');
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
INSERT INTO kernels VALUES(1,'8a0db4ebcb2f371da297f69c155aa0ba993ae3c6e1e3f68f918683c6e6079dbe','gemm',X'0a0467656d6d10011a050a014d10061a050a014e10181a050a014b1014220b0a01411001180222020614220b0a01421001180222021418220b0a014310021802220206182a050a016910062a050a016a10182a050a016b1014320508023a0100320508023a01023209080312020001320141320508023a010132090803120201033201423206080d12020204320808641201053a01023a090a0143120200011806',-4812300784797732690,-6685533124226496323,11.491853096329673888,'[6,24,20]');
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
INSERT INTO trials VALUES(1,1,1,1,'e94e1d7c286d31e62ebe9665dc08a3b32624e20dd113ed494e4b988d0ac548f6','baseline','s0: a1/8 a2 a0:upcast a1/4%2:upcast a1%4:vector','{"s0.block.a0":1,"s0.block.a1":1,"s0.block.a2":20,"s0.fuse.a0":0,"s0.group.a2":1,"s0.inner.a0":0,"s0.inner.a1":0,"s0.inner.a2":0,"s0.order.a0":0,"s0.order.a1":0,"s0.order.a2":0,"s0.pack.o0":0,"s0.pack.o1":0,"s0.stream":0,"s0.thread.a0":0,"s0.thread.a1":0,"s0.unroll.a2":1,"s0.upcast.a0":6,"s0.upcast.a1":2,"s0.upcast.a2":1,"s0.vector.a0":1,"s0.vector.a1":4,"s0.vector.a2":1}','ok',0.00019692968750000000187,495,'',1798537942732);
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
INSERT INTO searches VALUES(1,1,1,1,'e94e1d7c286d31e62ebe9665dc08a3b32624e20dd113ed494e4b988d0ac548f6',0.0,1,0.1760941000000002532,1,'completed','s0: a1/8 a2 a0:upcast a1/4%2:upcast a1%4:vector','{"s0.block.a0":1,"s0.block.a1":1,"s0.block.a2":20,"s0.fuse.a0":0,"s0.group.a2":1,"s0.inner.a0":0,"s0.inner.a1":0,"s0.inner.a2":0,"s0.order.a0":0,"s0.order.a1":0,"s0.order.a2":0,"s0.pack.o0":0,"s0.pack.o1":0,"s0.stream":0,"s0.thread.a0":0,"s0.thread.a1":0,"s0.unroll.a2":1,"s0.upcast.a0":6,"s0.upcast.a1":2,"s0.upcast.a2":1,"s0.vector.a0":1,"s0.vector.a1":4,"s0.vector.a2":1}',0.00019692968750000000187,0.00019692968750000000187,1798537942732);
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
  source TEXT NOT NULL, search_text TEXT NOT NULL DEFAULT '',
  PRIMARY KEY (kernel_id, target_id)
) STRICT;
INSERT INTO winners VALUES(1,1,'8a0db4ebcb2f371da297f69c155aa0ba993ae3c6e1e3f68f918683c6e6079dbe',-4812300784797732690,-6685533124226496323,11.491853096329673888,1,0,'s0: a1/8 a2 a0:upcast a1/4%2:upcast a1%4:vector','{"s0.block.a0":1,"s0.block.a1":1,"s0.block.a2":20,"s0.fuse.a0":0,"s0.group.a2":1,"s0.inner.a0":0,"s0.inner.a1":0,"s0.inner.a2":0,"s0.order.a0":0,"s0.order.a1":0,"s0.order.a2":0,"s0.pack.o0":0,"s0.pack.o1":0,"s0.stream":0,"s0.thread.a0":0,"s0.thread.a1":0,"s0.unroll.a2":1,"s0.upcast.a0":6,"s0.upcast.a1":2,"s0.upcast.a2":1,"s0.vector.a0":1,"s0.vector.a1":4,"s0.vector.a2":1}',0.00019692968750000000187,0.00019692968750000000187,0.0,1798537942732,0,'[]',replace('/* Generated by kerntune. */\n#include <stddef.h>\n#include <stdint.h>\n\n/* Vectors wider than the machine''s are only ever passed to inlined functions. */\n#pragma GCC diagnostic ignored "-Wpsabi"\n#define KT_INLINE static inline __attribute__((always_inline, unused))\n#ifdef _OPENMP\nextern int omp_get_thread_num(void);\n#define KT_THREAD ((size_t)omp_get_thread_num())\n#else\n#define KT_THREAD ((size_t)0)\n#endif\n\ntypedef float kt_f32x4 __attribute__((vector_size(16)));\ntypedef float kt_f32x4u __attribute__((vector_size(16), aligned(1), may_alias));\n\nstatic __attribute__((noinline)) void kt_launch0(const float *restrict a0, const float *restrict a1, float *restrict a2) {\n  for (int64_t i1 = 0; i1 < 3; ++i1) {\n    {\n      kt_f32x4 r3[12];\n      const kt_f32x4 v2 = (float)0.0f - (kt_f32x4){0};\n      r3[0] = v2;\n      r3[1] = v2;\n      r3[2] = v2;\n      r3[3] = v2;\n      r3[4] = v2;\n      r3[5] = v2;\n      r3[6] = v2;\n      r3[7] = v2;\n      r3[8] = v2;\n      r3[9] = v2;\n      r3[10] = v2;\n      r3[11] = v2;\n      for (int64_t i3 = 0; i3 < 20; ++i3) {\n        const float v4 = *(a0 + i3);\n        const kt_f32x4 v5 = (float)v4 - (kt_f32x4){0};\n        const int64_t v6 = 8 * i1 + 24 * i3;\n        const kt_f32x4 v7 = *(const kt_f32x4u *)(a1 + v6);\n        const kt_f32x4 v8 = v5 * v7;\n        r3[0] = r3[0] + v8;\n        const kt_f32x4 v9 = *(const kt_f32x4u *)(a1 + v6 + 4);\n        const kt_f32x4 v10 = v5 * v9;\n        r3[1] = r3[1] + v10;\n        const float v11 = *(a0 + i3 + 20);\n        const kt_f32x4 v12 = (float)v11 - (kt_f32x4){0};\n        const kt_f32x4 v13 = v12 * v7;\n        r3[2] = r3[2] + v13;\n        const kt_f32x4 v14 = v12 * v9;\n        r3[3] = r3[3] + v14;\n        const float v15 = *(a0 + i3 + 40);\n        const kt_f32x4 v16 = (float)v15 - (kt_f32x4){0};\n        const kt_f32x4 v17 = v16 * v7;\n        r3[4] = r3[4] + v17;\n        const kt_f32x4 v18 = v16 * v9;\n        r3[5] = r3[5] + v18;\n        const float v19 = *(a0 + i3 + 60);\n        const kt_f32x4 v20 = (float)v19 - (kt_f32x4){0};\n        const kt_f32x4 v21 = v20 * v7;\n        r3[6] = r3[6] + v21;\n        const kt_f32x4 v22 = v20 * v9;\n        r3[7] = r3[7] + v22;\n        const float v23 = *(a0 + i3 + 80);\n        const kt_f32x4 v24 = (float)v23 - (kt_f32x4){0};\n        const kt_f32x4 v25 = v24 * v7;\n        r3[8] = r3[8] + v25;\n        const kt_f32x4 v26 = v24 * v9;\n        r3[9] = r3[9] + v26;\n        const float v27 = *(a0 + i3 + 100);\n        const kt_f32x4 v28 = (float)v27 - (kt_f32x4){0};\n        const kt_f32x4 v29 = v28 * v7;\n        r3[10] = r3[10] + v29;\n        const kt_f32x4 v30 = v28 * v9;\n        r3[11] = r3[11] + v30;\n      }\n      const int64_t v31 = 8 * i1;\n      *(kt_f32x4u *)(a2 + v31) = r3[0];\n      *(kt_f32x4u *)(a2 + v31 + 4) = r3[1];\n      *(kt_f32x4u *)(a2 + v31 + 24) = r3[2];\n      *(kt_f32x4u *)(a2 + v31 + 28) = r3[3];\n      *(kt_f32x4u *)(a2 + v31 + 48) = r3[4];\n      *(kt_f32x4u *)(a2 + v31 + 52) = r3[5];\n      *(kt_f32x4u *)(a2 + v31 + 72) = r3[6];\n      *(kt_f32x4u *)(a2 + v31 + 76) = r3[7];\n      *(kt_f32x4u *)(a2 + v31 + 96) = r3[8];\n      *(kt_f32x4u *)(a2 + v31 + 100) = r3[9];\n      *(kt_f32x4u *)(a2 + v31 + 120) = r3[10];\n      *(kt_f32x4u *)(a2 + v31 + 124) = r3[11];\n    }\n  }\n}\n\nstatic void kt_kernel(const float *a0, const float *a1, float *a2, void *scratch) {\n  (void)scratch;\n  kt_launch0(a0, a1, a2);\n}\n','\n',char(10)),'gemm,6,24,20,');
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
CREATE INDEX trials_by_kernel ON trials (kernel_id, target_id, created);
CREATE INDEX searches_by_kernel ON searches (kernel_id, target_id);
CREATE INDEX winners_by_key
  ON winners (kernel_key, target_id, generator, time_ms, baseline_ms, schedule);
CREATE INDEX winners_by_structure ON winners (target_id, structure, scale, kernel_id);
CREATE INDEX winners_by_outline ON winners (target_id, outline, scale, kernel_id);
CREATE INDEX winners_by_age ON winners (created, kernel_id, target_id, search_text);
COMMIT;
