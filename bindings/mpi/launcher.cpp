// qcomm-run: checks its options, and becomes the program, with the library preloaded.

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <qcomm/any_allreduce.hpp>
#include <qcomm/qcomm.hpp>
#include <stdexcept>
#include <string>
#include <system_error>
#include <thread>
#include <vector>

#include "settings.hpp"

namespace qcomm::run {
namespace {

namespace fs = std::filesystem;

// NOLINTBEGIN(concurrency-mt-unsafe): the launcher has one thread.
/// MPI has not started, so it asks the variables that MPI's launchers set.
bool is_first_rank() {
  for (const char* name : {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"}) {
    if (const char* const rank = std::getenv(name)) return std::string_view{rank} == "0";
  }
  return true;
}

/// Open MPI ends all ranks when one fails, but before `MPI_Init` MPICH must be asked to.
void end_other_ranks() {
  const char* const socket = std::getenv("PMI_FD");
  const auto number = detail::read_number<int>(socket != nullptr ? socket : "");
  if (!number) return;
  std::this_thread::sleep_for(std::chrono::milliseconds{200});  // For the message to get out.
  dprintf(*number, "cmd=abort exitcode=2\n");
}

void preload_library() {
  const fs::path folder = fs::read_symlink("/proc/self/exe").parent_path();
  fs::path library = folder / "libqcomm-run.so";
  if (!fs::exists(library))
    library = (folder / QCOMM_RUN_INSTALLED_FOLDER / library.filename()).lexically_normal();
  if (!fs::exists(library)) throw std::runtime_error(library.string() + " is missing");
  if (library.string().find_first_of(" :") != std::string::npos)
    throw std::runtime_error("LD_PRELOAD cannot name " + library.string() +
                             "; install it in a path without spaces or colons");
  const char* const others = std::getenv("LD_PRELOAD");
  setenv("LD_PRELOAD",
         ((others != nullptr ? std::string{others} + ":" : "") + library.string()).c_str(), 1);
}
// NOLINTEND(concurrency-mt-unsafe)

void check_stack(const std::string& stack, std::size_t kind) {
  const AnyCompressor compressor = detail::parse_stack(stack).compressor;
  if (compressor.keeps_state()) {
    throw InvalidArgument(
        compressor.describe() +
        " keeps state for each buffer, and MPI's calls do not name their buffers");
  }
  compressor.validate({.operation = Operation::copy});
  try {
    if (adds(kind)) compressor.validate({.operation = Operation::sum});
  } catch (const InvalidArgument& error) {
    throw InvalidArgument(
        detail::text(error.what(), ", or give it to the other calls with --stack moves=STACK"));
  }
}

/// Reads `[KIND=]STACK`.
void add_stack(const std::string& option, Settings& settings) {
  const std::size_t equals = option.find('=');
  const bool has_kind = equals < option.find('(');
  const std::string name = has_kind ? detail::without_case_or_spaces(option.substr(0, equals)) : "";
  const std::string stack = has_kind ? option.substr(equals + 1) : option;
  const bool is_mpi = detail::without_case_or_spaces(stack) == "mpi";
  bool is_known = false;
  for (std::size_t kind = 0; kind < replaceable_kinds; ++kind) {
    if (has_kind && name != kind_names[kind] && name != (adds(kind) ? "sums" : "moves")) continue;
    if (!is_mpi) detail::parse_stack(stack);
    settings.stacks[kind] = is_mpi ? "" : stack;
    is_known = true;
  }
  if (is_known) return;
  throw InvalidArgument("\"" + name +
                        "\" is no kind of call that can be taken over; use sums, moves, "
                        "allreduce, reduce_scatter, allgather, bcast or alltoall");
}

int launch(int argc, char** argv) {
  Settings settings;
  std::vector<std::string> stacks;
  CLI::App app{
      "Tells whether compression would pay in an MPI program, or compresses its calls.\n"
      "Start it as: mpirun -n 4 qcomm-run [OPTIONS] -- PROGRAM [ARGUMENTS]",
      "qcomm-run"};
  app.add_option("--stack", stacks,
                 "Take over calls with this stack, such as lossless or 'bounded(relative=1e-9)'.\n"
                 "KIND is sums, moves, allreduce, reduce_scatter, allgather, bcast or alltoall.\n"
                 "A later option overrides an earlier one, and the stack mpi leaves a kind alone.")
      ->type_name("[KIND=]STACK")
      ->allow_extra_args(false);
  app.add_option("--min-bytes", settings.min_bytes, "Leave smaller calls to MPI (default: 8KiB).")
      ->transform(CLI::AsSizeValue(true))
      ->check(CLI::Range(std::size_t{0}, SIZE_MAX / 2).description(""))  // A minus wraps around.
      ->type_name("BYTES");
  app.add_option("--report", settings.report, "Write the closing table to this file too, as JSON.")
      ->type_name("FILE");
  char** const separator = std::find(argv + 1, argv + argc, std::string_view{"--"});
  app.allow_extras(separator == argv + argc);
  try {
    app.parse(static_cast<int>(separator - argv), argv);
  } catch (const CLI::CallForHelp&) {
    if (is_first_rank()) std::fputs(app.help().c_str(), stdout);
    return 0;
  }
  if (argv + argc - separator < 2)
    throw std::invalid_argument("name a program after --, as in: qcomm-run -- PROGRAM");
  for (const std::string& stack : stacks) add_stack(stack, settings);
  for (std::size_t kind = 0; kind < replaceable_kinds; ++kind) {
    if (!settings.stacks[kind].empty()) check_stack(settings.stacks[kind], kind);
  }
  if (!settings.report.empty()) {
    settings.report = fs::absolute(settings.report);
    if (is_first_rank() && !std::ofstream{settings.report, std::ios::app})
      throw std::system_error(errno, std::generic_category(), "cannot write " + settings.report);
  }
  settings.put_in_environment();
  preload_library();
  execvp(separator[1], separator + 1);
  throw std::system_error(errno, std::generic_category(),
                          std::string{"cannot run "} + separator[1]);
}

}  // namespace
}  // namespace qcomm::run

int main(int argc, char** argv) {
  try {
    return qcomm::run::launch(argc, argv);
  } catch (const std::exception& error) {
    // The first rank's failure ends the others. So they speak only if it has not failed too.
    if (!qcomm::run::is_first_rank()) std::this_thread::sleep_for(std::chrono::seconds{5});
    std::fprintf(stderr, "qcomm-run: %s\n", error.what());
    qcomm::run::end_other_ranks();
    return 2;
  }
}
