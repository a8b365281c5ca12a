# cmake -DSOURCE=FILE -DBUILD_DIR=DIR -DBUILD_TARGET=NAME -DCONFIG=TYPE -P ExpectError.cmake
# Passes if the target fails to build with the TEXT of each line `// expect: TEXT` in its source.

cmake_minimum_required(VERSION 3.22...3.31)

file(STRINGS "${SOURCE}" sentences REGEX "^// expect: .")
if(NOT sentences)
  message(FATAL_ERROR "${SOURCE} must have a line `// expect: TEXT`.")
endif()
list(TRANSFORM sentences REPLACE "^// expect: " "")

set(ENV{LC_ALL} C)
execute_process(
  COMMAND "${CMAKE_COMMAND}" --build "${BUILD_DIR}" --target "${BUILD_TARGET}" --config "${CONFIG}"
  RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)
if(status EQUAL 0)
  message(FATAL_ERROR "${SOURCE} compiled, but must fail with: ${sentences}")
endif()

# Only the compiler's own words count, not the command line or the source that the output quotes.
string(REGEX MATCHALL "(error|note): [^\n]*" diagnostics "${output}")
foreach(expected IN LISTS sentences)
  string(FIND "${diagnostics}" "${expected}" position)
  if(position EQUAL -1)
    message("${output}")
    message(FATAL_ERROR "${SOURCE} failed to compile, but not with: ${expected}")
  endif()
endforeach()
