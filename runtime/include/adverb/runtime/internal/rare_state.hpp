#pragma once

#include <adverb/runtime/detail/callback.hpp>

namespace adverb::detail {

/// Marks a state that is hard to reach, so that a test can prove that it did. `name` is a string
/// literal. This is a call, so it belongs on cold paths only.
void note_rare_state(const char* name) noexcept;

/// Has `observer` called with each name that is noted on this thread. Null ends that.
void observe_rare_states(const callback<const char*>* observer) noexcept;

}  // namespace adverb::detail
