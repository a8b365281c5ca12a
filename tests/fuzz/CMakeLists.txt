# Only clang has libFuzzer, so this is built only on request: see scripts/lanes/sanitize.sh.
qcomm_add_program(fuzz_decoders SOURCES decoders.cpp)
set_target_properties(fuzz_decoders PROPERTIES EXCLUDE_FROM_ALL ON)
target_include_directories(fuzz_decoders PRIVATE ..)
target_compile_options(fuzz_decoders PRIVATE -fsanitize=fuzzer)
target_link_options(fuzz_decoders PRIVATE -fsanitize=fuzzer)
