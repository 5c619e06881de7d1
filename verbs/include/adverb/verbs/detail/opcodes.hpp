#pragma once

#include <adverb/verbs/work_completion.hpp>

#include <cstdint>

namespace adverb::detail {

/// The low 30 bits of a `wr_id` identify its work queue. The bits above them are a serial number,
/// so the `wr_id` grows by this step for each work request, and wraps around.
inline constexpr std::uint32_t id_step = 1U << 30U;

/// The most SGEs that a work request can have, on any device.
inline constexpr std::uint32_t most_elements = 16;
inline constexpr std::uint32_t atomic_size = sizeof(std::uint64_t);

constexpr bool is_atomic(opcode kind) noexcept {
  return kind == opcode::fetch_add || kind == opcode::compare_swap;
}

/// Whether the opcode fetches data from the peer: a READ or an atomic.
constexpr bool is_fetch(opcode kind) noexcept { return kind == opcode::read || is_atomic(kind); }

constexpr bool has_immediate(opcode kind) noexcept {
  return kind == opcode::send_with_immediate || kind == opcode::write_with_immediate;
}

constexpr bool is_one_sided(opcode kind) noexcept {
  return kind == opcode::write || kind == opcode::write_with_immediate || is_fetch(kind);
}

constexpr bool needs_receive(opcode kind) noexcept {
  return kind == opcode::send || has_immediate(kind) || kind == opcode::send_with_invalidate;
}

}  // namespace adverb::detail
