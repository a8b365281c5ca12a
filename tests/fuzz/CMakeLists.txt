# Only clang has libFuzzer, so this is built only on request: see scripts/lanes/sanitize.sh.
qcomm_add_program(fuzz_decoders SOURCES decoders.cpp LIBRARIES qcomm_test_kernels)
set_target_properties(fuzz_decoders PROPERTIES EXCLUDE_FROM_ALL ON)
target_compile_options(fuzz_decoders PRIVATE -fsanitize=fuzzer)
target_link_options(fuzz_decoders PRIVATE -fsanitize=fuzzer)

# The fuzzer is guided by its coverage of the kernels, which it shares with the tests.
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang AND CMAKE_CXX_FLAGS MATCHES "-fsanitize=address")
  target_compile_options(qcomm_test_kernels PRIVATE -fsanitize=fuzzer-no-link)
  target_compile_options(qcomm_compiled PRIVATE -fsanitize=fuzzer-no-link)
endif()
