qcomm_add_test(docs/reference structure "${CMAKE_CURRENT_SOURCE_DIR}/check_reference"
               "${PROJECT_SOURCE_DIR}")
if(NOT TARGET qcomm::mpi)
  return()
endif()

# Every C++ block of the manual. Those for NCCL are compiled with tests/gpu/every_stack.cpp.
file(GLOB pages CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/README.md" "${PROJECT_SOURCE_DIR}/docs/*.md")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages} extract_snippets)
execute_process(COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/extract_snippets" "${CMAKE_CURRENT_BINARY_DIR}"
                        ${pages} COMMAND_ERROR_IS_FATAL ANY)
add_library(doc_context INTERFACE)
target_include_directories(doc_context SYSTEM INTERFACE .. "${CMAKE_CURRENT_BINARY_DIR}")

file(CONFIGURE OUTPUT snippets.cpp CONTENT "#include <snippets.inc>\n")
add_library(doc_snippets OBJECT "${CMAKE_CURRENT_BINARY_DIR}/snippets.cpp")
target_link_libraries(doc_snippets PRIVATE qcomm::mpi qcomm_for_programs doc_context)
target_compile_options(doc_snippets PRIVATE -O0 -DQCOMM_BASELINE_ONLY)
