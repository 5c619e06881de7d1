#pragma once

#include <adverb/runtime/detail/callback.hpp>
#include <adverb/runtime/detail/intrusive_list.hpp>
#include <adverb/verbs/internal/transfer_cursor.hpp>

#include <cstdint>
#include <span>

#include "transfer_barrier.hpp"

namespace adverb::detail {

struct transfer_job;

/// Jobs that must start in order. The pacer's queues take turns.
struct job_queue : list_node {
  intrusive_list<transfer_job> jobs;
};

/// One-sided work for a `transfer_pacer`.
struct transfer_job : list_node {
  enum class form : std::uint8_t {
    /// A small operation, which its owner posts when its turn comes.
    whole,
    /// A large operation. As one work request would, it goes on to its end in spite of a stop.
    cut,
    /// A bulk transfer. It is in no order with others, and a stop posts no more of it.
    list,
  };

  /// `action` is called once: when it is the turn of a whole job, or else when the job has ended.
  /// It may destroy the job.
  transfer_job(form its_shape, opcode its_kind, std::span<const transfer> parts,
               callback<> action) noexcept
      : cursor(parts),
        bytes(cursor.remaining()),
        on_event(action),
        shape(its_shape),
        kind(its_kind) {}

  transfer_cursor cursor;
  std::uint64_t bytes;
  callback<> on_event;
  form shape;
  opcode kind;
  send_flags flags = send_flags::none;
  std::uint32_t remote_key = 0;

  // The rest is the pacer's.
  bool stopping = false;
  std::uint32_t pieces_in_flight = 0;
  job_queue* queue = nullptr;  ///< Until all of it is posted.
  job_queue own_queue;         ///< For a list.
  transfer_barrier::mark as_write;
  transfer_barrier::mark as_any;
};

}  // namespace adverb::detail
