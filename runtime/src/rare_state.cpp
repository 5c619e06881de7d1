#include <adverb/runtime/internal/rare_state.hpp>

namespace adverb::detail {
namespace {

constinit thread_local const callback<const char*>* rare_state_observer = nullptr;

}  // namespace

void note_rare_state(const char* name) noexcept {
  if (rare_state_observer != nullptr) (*rare_state_observer)(name);
}

void observe_rare_states(const callback<const char*>* observer) noexcept {
  rare_state_observer = observer;
}

}  // namespace adverb::detail
