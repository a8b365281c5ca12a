// The engine, and the compressors that a string can name.

#include <qcomm/any_compressor.hpp>
#include <qcomm/detail/registry/reducers.hpp>

namespace qcomm::detail {
QCOMM_FOR_SPACES(QCOMM_FOR_BOTH_TYPES, QCOMM_ENGINE, template)
QCOMM_FOR_SPACES(QCOMM_FOR_BOTH_TYPES, QCOMM_ANY, template)
QCOMM_SETUP(template)
QCOMM_CHOSEN_REDUCER(template)
template class Parser<AnyCompressor>;

template <>
bool library_was_built_alike<>() noexcept {
  return true;
}
}  // namespace qcomm::detail
