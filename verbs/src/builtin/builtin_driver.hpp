#pragma once

#include <adverb/verbs/detail/driver.hpp>

#include <cstdint>
#include <memory>

namespace adverb::detail::builtin {

inline constexpr std::uint32_t max_message_bytes = 1U << 30U;
inline constexpr std::uint32_t max_inline_bytes = 256;

/// The built-in device: reliable-connection verbs in software, over any `byte_link`. It is as
/// strict as hardware, so that a program that works on it holds no surprise for a real device.
std::shared_ptr<driver> make_driver();

}  // namespace adverb::detail::builtin
