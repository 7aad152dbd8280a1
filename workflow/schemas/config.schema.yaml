$schema: https://json-schema.org/draft/2020-12/schema
description: The workflow's config. Each description says what a value must be, and is quoted in error messages.
type: object
additionalProperties: false
$defs:
  path: { type: [string, number, "null"], description: a path }
  flag: { type: boolean, description: true or false }
  names: { type: [string, array], items: { type: string }, description: names separated by commas }
  count:
    anyOf: [{ const: auto }, { type: integer, minimum: 1 }]
    description: auto or a whole number from 1
  numbers:
    type: [integer, string, array]
    minimum: 0
    pattern: "^(auto|\\d+( *, *\\d+)*)$"
    minItems: 1
    items: { type: [integer, string], minimum: 0, pattern: "^\\d+$" }
    description: auto or whole numbers separated by commas
properties:
  arch: { $ref: "#/$defs/names" }
  tuning: { type: [string, number, array, "null"], items: { type: string }, description: a path or a list of paths }
  sizes: { $ref: "#/$defs/path" }
  dtype: { type: string, description: "auto or a type, such as bf16" }
  order: { enum: [auto, blas, torch], description: "auto, blas or torch" }
  tokens: { type: [string, integer, array], description: "auto, or counts and ranges such as 1..8192" }
  tensor_parallel: { type: integer, minimum: 1, description: a whole number above 0 }
  global_parameters: { type: [string, array], items: { type: string }, description: a list of KEY=VALUE }
  sections: { enum: [all, config], description: all or config }
  outdir: { type: [string, number], minLength: 1, description: a path }
  logic: { $ref: "#/$defs/path" }
  models: { $ref: "#/$defs/flag" }
  benchmark_csv: { $ref: "#/$defs/path" }
  prebuilt_client: { $ref: "#/$defs/path" }
  tensile: { $ref: "#/$defs/path" }
  tensile_logic: { $ref: "#/$defs/path" }
  retune: { $ref: "#/$defs/path" }
  timing: { enum: [auto, measured, modelled], description: "auto, measured or modelled" }
  search: { enum: [auto, guided, exhaustive], description: "auto, guided or exhaustive" }
  budget:
    anyOf: [{ const: auto }, { type: number, exclusiveMinimum: 0 }]
    description: auto or a number of seconds above 0
  tolerance:
    anyOf: [{ const: auto }, { type: number, minimum: 0, maximum: 1 }]
    description: auto or a share from 0 to 1, such as 0.02
  max_kernels: { type: integer, minimum: 0, description: a whole number }
  families: { $ref: "#/$defs/names" }
  seed: { type: integer, minimum: 0, description: a whole number }
  sweep_m: { $ref: "#/$defs/count" }
  sweep_n: { $ref: "#/$defs/count" }
  sweep_k: { $ref: "#/$defs/numbers" }
  c_compiler: { type: string, minLength: 1, description: a program's name or path }
  code_object_version: { enum: [auto, 4, 5], description: "auto, 4 or 5" }
  library_format: { enum: [auto, yaml, msgpack], description: "auto, yaml or msgpack" }
  dialect: { enum: [auto, classic, lite, lite5], description: "auto, classic, lite or lite5" }
  cache: { $ref: "#/$defs/path" }
  race: { $ref: "#/$defs/flag" }
  no_cache: { $ref: "#/$defs/flag" }
  device: { $ref: "#/$defs/numbers" }
  client_lock: { $ref: "#/$defs/path" }
  cluster: { $ref: "#/$defs/flag" }
  cluster_cpus: { type: integer, minimum: 1, description: a whole number from 1 }
  shards: { $ref: "#/$defs/count" }
  benchmark_jobs: { $ref: "#/$defs/count" }
  quicktune:
    type: object
    additionalProperties: false
    required: [engine]
    properties:
      engine: { enum: [gemmsmith, hipblaslt] }
      requested_solution: { type: integer, minimum: -1, not: { const: 0 } }
      cold_iters: { type: integer, minimum: 0 }
      iters: { type: integer, minimum: 1 }
      swizzleA: { type: boolean }
      workspace: { type: integer, minimum: 0 }
      timeout: { type: number, exclusiveMinimum: 0 }
    description: >-
      an engine (gemmsmith or hipblaslt), with perhaps requested_solution (-1, or from 1), cold_iters (from 0),
      iters (from 1), swizzleA and timeout (above 0)
