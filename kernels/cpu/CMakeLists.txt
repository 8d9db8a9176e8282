find_package(TBB CONFIG REQUIRED)

add_library(quantd_cpu
  attention/attend.cc
  attention/head_block.cc
  attention/project.cc
  cpu_backend.cc
  dequantize_rows.cc
  find_ranges.cc
  hqq_solver.cc
  instruction_sets.cc
  products/buffer.cc
  products/float_pass.cc
  products/integer_pass.cc
  products/layer_input.cc
  products/linear.cc
  products/lookup.cc
  products/packed_layer.cc
  products/plan.cc
  products/row_reader.cc
  quantize_rows.cc
  search_rows.cc
  task_parts.cc
  transpose.cc
  workers.cc)
target_link_libraries(quantd_cpu PUBLIC quantd_format PRIVATE TBB::tbb)
# g++ vectorizes and unrolls the loops that move scales and codes only at -O3.
if(CMAKE_BUILD_TYPE STREQUAL Release AND NOT QUANTD_SANITIZE)
  set_source_files_properties(products/integer_pass.cc products/packed_layer.cc products/row_reader.cc task_parts.cc
    PROPERTIES COMPILE_OPTIONS -O3)
endif()

# quantd_instruction_set(NAME SOURCES [OPTION...]): compiles some of simd/ into the namespace NAME.
function(quantd_instruction_set name sources)
  add_library(quantd_simd_${name} OBJECT ${sources})
  target_compile_definitions(quantd_simd_${name} PRIVATE QUANTD_ISA=${name})
  target_compile_options(quantd_simd_${name} PRIVATE ${ARGN})
  set_target_properties(quantd_simd_${name} PROPERTIES UNITY_BUILD OFF) # Their cost is their own loops.
  if(QUANTD_SANITIZE)
    # Checking every pointer and local of these inlined loops makes them seven times slower to compile. Their memory
    # accesses and arithmetic are still checked.
    target_compile_options(quantd_simd_${name} PRIVATE
      -O1 ${QUANTD_UNCHECKED_POINTERS} -fno-sanitize=bool,enum -fno-sanitize-address-use-after-scope)
  endif()
  target_sources(quantd_cpu PRIVATE $<TARGET_OBJECTS:quantd_simd_${name}>)
endfunction()

set(integers simd/products/integer_kernels.cc)
set(floats simd/products/float_kernels.cc)
set(everything simd/attention/attention_kernels.cc simd/select_stages.cc simd/products/row_kernels.cc ${integers} ${floats})

quantd_instruction_set(baseline "${everything}")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mf16c -mfma)
  quantd_instruction_set(avx2 "${everything}" ${avx2})
  quantd_instruction_set(avx2_vnni ${integers} ${avx2} -mavxvnni)
  # g++ 12 takes the deliberately undefined vectors in its own AVX-512 header for mistakes.
  set(avx512 -mavx512bw -mavx512dq -mavx512vl -mf16c -mfma
    $<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized> $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  quantd_instruction_set(avx512 "${everything}" ${avx512})
  quantd_instruction_set(avx512_vnni ${integers} ${avx512} -mavx512vnni)
  quantd_instruction_set(avx512_bf16 ${floats} ${avx512} -mavx512bf16)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # The compiler's own __ARM_NEON is set for the baseline too.
  quantd_instruction_set(neon "${everything}" -DQUANTD_NEON)
  quantd_instruction_set(neon_dot ${integers} -DQUANTD_NEON -DQUANTD_NEON_DOT -march=armv8.2-a+dotprod)
endif()
