/* What the compiler hands to the runtime: the tables that describe a compiled model, and the
 * convention by which its code is called. Every field is 8 bytes wide, so the compiler lays the
 * tables out without knowing a C ABI's padding rules. */
#ifndef FH_RUNTIME_CORE_MODEL_H
#define FH_RUNTIME_CORE_MODEL_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
  FH_ABI_VERSION = 1,
  FH_ALIGNMENT = 64 /* of the weights, the state, the arena and each worker's scratch */
};

/* A bool is one byte, 0 or 1. */
typedef enum fh_dtype { FH_F64, FH_F32, FH_BF16, FH_F16, FH_I8, FH_I32, FH_I64, FH_BOOL } fh_dtype;

/* A bounded run-time size, such as the number of tokens. */
typedef struct fh_size {
  const char* name;
  int64_t min;
  int64_t max;
} fh_size;

/* (sizes[size] + offset) / divisor, rounded down. The dividend is never negative. */
typedef struct fh_factor {
  int64_t size;
  int64_t offset;
  int64_t divisor;
} fh_factor;

typedef struct fh_term {
  int64_t coefficient;
  int64_t factor_count;
  const fh_factor* factors;
} fh_term;

/* A polynomial in the run-time sizes: the constant plus the terms. */
typedef struct fh_extent {
  const char* text; /* for messages: "past + chunk" */
  int64_t constant;
  int64_t term_count;
  const fh_term* terms;
} fh_extent;

/* A dense row-major tensor. */
typedef struct fh_tensor {
  const char* name;
  int64_t dtype;
  int64_t rank;
  const fh_extent* shape;
  int64_t is_optional; /* An input for which the commands pass zeros, if they have nothing else. */
  /* An imported graph may have a type that `dtype` only carries: "u8", "u32" and "u64" as the signed type of
   * the same bits, and "i16" and "u16" as i32. Otherwise this is null. */
  const char* element;
} fh_tensor;

/* A call is refused unless needed <= available. */
typedef struct fh_size_check {
  fh_extent needed;
  fh_extent available;
} fh_size_check;

/* What a node of an index expression gives for a position, counted in row-major order. */
typedef enum fh_index_op {
  FH_INDEX_INPUT,    /* an element of the input whose number is operands[0] */
  FH_INDEX_CONSTANT, /* the extent at that position, modulo their count */
  FH_INDEX_IOTA,     /* the position, modulo extents[0] */
  /* Its operand at strided positions. The extents are an offset, the stride of an outermost axis without a
   * bound, and then the extent and the stride of each other axis. */
  FH_INDEX_VIEW,
  FH_INDEX_CONCAT, /* It alternates between extents[0] elements of one operand and extents[1] of the other. */
  FH_INDEX_SELECT, /* its second operand where the first is not 0, and elsewhere its third */
  /* The rest are functions of two operands. */
  FH_INDEX_ADD,
  FH_INDEX_SUB,
  FH_INDEX_MUL,
  FH_INDEX_DIV,
  FH_INDEX_REM,
  FH_INDEX_SHL,
  FH_INDEX_SHR,
  FH_INDEX_AND,
  FH_INDEX_OR,
  FH_INDEX_XOR,
  FH_INDEX_EQ,
  FH_INDEX_NE,
  FH_INDEX_LT,
  FH_INDEX_LE
} fh_index_op;

typedef struct fh_index_node {
  int64_t op;
  int64_t dtype;       /* A function wraps its operands to this type. */
  int64_t operands[3]; /* the numbers of earlier nodes */
  int64_t extent_count;
  const fh_extent* extents;
} fh_index_node;

/* A call is refused unless the indices that come from its integer inputs lie in [0, limit). Without nodes,
 * they are all the elements of `input`. Otherwise they are the `count` elements of the last node, which has
 * the type `dtype`, and `input` is one of those that they come from. */
typedef struct fh_index_check {
  int64_t input;
  fh_extent limit;
  fh_extent count;
  int64_t dtype;
  int64_t node_count;
  const fh_index_node* nodes;
} fh_index_check;

/* The memory of one call, shared by all its workers. */
typedef struct fh_frame {
  const int64_t* sizes; /* indexed like fh_model::sizes */
  const void* const* inputs;
  void* const* outputs;
  const void* weights;
  void* state;
  void* arena;
  int64_t instruction_set; /* The index into fh_model::instruction_sets of the kernels to run. */
} fh_frame;

/* One thread's view of its team. Every worker of the team runs an entry's code from start to end.
 * Between two barriers the code calls `claim` with one fixed count until it returns -1; each task
 * in [0, count) goes to exactly one worker. A barrier follows the last kernel too. */
typedef struct fh_worker {
  void* scratch;
  int64_t (*claim)(struct fh_worker* self, int64_t count);
  void (*barrier)(struct fh_worker* self);
  int64_t finished; /* the code sets it before the barrier that ends a kernel; see launches.h */
  /* A serial worker with the same scratch, which runs a task that is itself a series of kernels. */
  struct fh_worker* alone;
} fh_worker;

typedef struct fh_entry {
  const char* name;
  void (*code)(const fh_frame* frame, fh_worker* worker);
  int64_t size_count;
  const int64_t* sizes; /* the indices into fh_model::sizes of those that this entry reads */
  int64_t input_count;
  const fh_tensor* inputs; /* The inputs need no alignment. */
  int64_t output_count;
  const fh_tensor* outputs; /* The outputs need no alignment, but must overlap no other buffer. */
  int64_t size_check_count;
  const fh_size_check* size_checks;
  int64_t index_check_count;
  const fh_index_check* index_checks;
  int64_t arena_bytes;
  /* An entry that writes the state refuses a float input that holds NaN or infinity, because that would
   * stay in the state. */
  int64_t writes_state;
  /* A model for a GPU has these instead of `code`; see device_model.h. */
  int64_t variant_count;
  const struct fh_variant* variants;
  /* In an entry for several sequences, so many further rows of sizes follow the call's own, one for each
   * sequence. The caller must check those. */
  fh_extent sequence_count;
} fh_entry;

/* How a parameter is filled when there is no checkpoint: `center` everywhere, uniform within
 * `center` +- `spread`, or normal with the deviation `spread`. */
typedef enum fh_fill { FH_FILL_CONSTANT, FH_FILL_UNIFORM, FH_FILL_NORMAL } fh_fill;

typedef struct fh_parameter {
  fh_tensor tensor; /* as a checkpoint holds it */
  int64_t offset;   /* of its packed form within the weights, or -1 if only folds read it */
  int64_t bytes;
  /* Takes the tensor as its one input and writes the packed form as its one output; reads no
   * weights, state or sizes. Null where the packed form is the tensor itself. */
  const fh_entry* packer;
  int64_t fill;
  double center;
  double spread;
  /* Null, or the quantized format as fh::formats::spell gives it. Then `tensor` is f32 and has the shape of
   * the values, while the packer takes rows of blocks. */
  const char* format;
  int64_t is_adapter; /* if not 0, a checkpoint may lack it */
} fh_parameter;

typedef struct fh_fold_source {
  int64_t parameter; /* the index into fh_model::parameters */
  int64_t unfolded_offset;
} fh_fold_source;

/* A tensor in the weights that is computed from frozen parameters, such as 1 + w. */
typedef struct fh_fold {
  const fh_entry* packer;        /* It takes the packed forms of the sources, and has one output. */
  const fh_fold_source* sources; /* one for each of the packer's inputs */
  int64_t offset;
  int64_t bytes;
} fh_fold;

/* Bytes that lie at `from` in unfolded weights, and at `to` in the model's. */
typedef struct fh_run {
  int64_t from;
  int64_t to;
  int64_t bytes;
} fh_run;

/* The folds of a model. Its weights can be computed from unfolded ones, which hold every parameter in order.
 */
typedef struct fh_folding {
  const char* hash; /* equal for models whose folds are equal */
  int64_t fold_count;
  const fh_fold* folds;
  uint64_t unfolded_signature;
  int64_t unfolded_bytes;
  int64_t run_count;
  const fh_run* runs;
} fh_folding;

/* A named tensor in the state. */
typedef struct fh_variable {
  fh_tensor tensor;
  int64_t offset;
  /* A trained parameter starts as the weights from this offset on. Other state has -1, and starts as zeros.
   */
  int64_t initial;
  /* If not 0, a language model's `next` writes it, and each slot has its own. `offset` is the first slot's.
   */
  int64_t is_per_sequence;
  /* If not 0, it is a cache: its tokens lie in order along `token_axis`, and never change once written. */
  int64_t is_cache;
  int64_t token_axis;
} fh_variable;

/* The names of the optimizer's state begin with this. */
#define FH_TRAINING_PREFIX "training."

typedef struct fh_setting {
  const char* name;
  const char* value;
} fh_setting;

/* Says when a setting of the weights must equal the value that the model was built with. */
typedef enum fh_match { FH_MATCH_ALWAYS, FH_MATCH_IF_PRESENT, FH_MATCH_NEVER } fh_match;

typedef enum fh_setting_source {
  FH_FROM_NOWHERE,
  FH_FROM_CHECKPOINT,
  FH_FROM_CONFIG,
  FH_FROM_FLAG
} fh_setting_source;

/* A setting that the model or its commands read. settings.h compares these with those of weights. */
typedef struct fh_built_setting {
  const char* name;
  const char* value;      /* null if it was not given */
  const char* fallback;   /* the model's default, or null if it has none */
  int64_t match_stated;   /* an fh_match, for weights that fhc did not train */
  int64_t match_recorded; /* an fh_match, for weights that fhc trained */
  int64_t source;         /* an fh_setting_source */
  int64_t is_recorded;    /* if not 0, a checkpoint that this model trains keeps the value */
} fh_built_setting;

/* Where a parameter lies in a GGUF file. dsl/fh/formats/gguf_spelling.h explains `paired_rows`. */
typedef struct fh_gguf_name {
  const char* parameter;
  const char* name;
  int64_t paired_rows;
} fh_gguf_name;

/* What the model says about a checkpoint's tensors. dsl/fh/formats/tensor_rules.h explains the kinds. */
typedef struct fh_tensor_rule {
  const char* kind;
  const char* pattern;
  const char* name;
  int64_t rows;
} fh_tensor_rule;

typedef struct fh_instruction_set {
  const char* name;     /* The name that --target takes. */
  const char* features; /* spelled like fh_model::cpu_features */
} fh_instruction_set;

typedef struct fh_model {
  int64_t abi_version;
  /* The features that the code needs, by LLVM's names and separated by commas. It may be empty. */
  const char* cpu_features;
  const char* checkpoint; /* the absolute path that it was built with, or empty */
  uint64_t signature;     /* equal for models that lay out the same parameters in the same way */
  int64_t size_count;
  const fh_size* sizes;
  int64_t parameter_count;
  const fh_parameter* parameters;
  int64_t entry_count;
  const fh_entry* entries;
  int64_t weight_bytes;
  int64_t state_bytes;
  int64_t arena_bytes;   /* the most that an entry or a packer needs */
  int64_t scratch_bytes; /* for each worker */
  int64_t setting_count;
  const fh_built_setting* settings; /* sorted by name */
  int64_t variable_count;
  const fh_variable* variables;
  int64_t option_count;
  const fh_setting*
      options; /* the settings under "data." and "train.", which are for the program's commands */
  int64_t gguf_name_count;
  const fh_gguf_name* gguf_names;
  int64_t tensor_rule_count;
  const fh_tensor_rule* tensor_rules;
  const struct fh_device_model* device; /* null in a model for the CPU */
  int64_t instruction_set_count;
  /* The sets that the model has kernels for, from the slowest to the fastest. */
  const fh_instruction_set* instruction_sets;
  const fh_folding* folding; /* null if nothing is folded */
  /* The state ends with so many slots for sequences, each this many bytes after the one before. Both are 0 in
   * a model for one sequence. */
  int64_t slot_count;
  int64_t slot_bytes;
} fh_model;

/* Defined by the generated object file. */
extern const fh_model fh_compiled_model;

#ifdef __cplusplus
}
#endif

#endif
