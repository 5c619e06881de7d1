#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/verbs/internal/byte_link.hpp>

#include <cstddef>
#include <cstdint>
#include <span>

#include "borrowed_array.hpp"
#include "memory_cursor.hpp"
#include "pump.hpp"
#include "thread_buffer.hpp"
#include "wire.hpp"

namespace adverb::detail::builtin {

class frame_writer;

class frame_source {
 public:
  /// Adds frames for as long as the writer has room.
  virtual void fill(frame_writer& writer) = 0;
  /// The oldest of the payloads that were not copied has gone out.
  virtual void on_payload_written(frame_kind kind) noexcept = 0;

 protected:
  ~frame_source() = default;
};

/// Gathers frames into a batch, which goes to the link in one call if that has room. It holds
/// memory only until the batch is out.
class frame_writer {
 public:
  /// A payload that goes out from where it is.
  struct gathered_payload {
    memory_cursor rest;
    std::uint32_t position;  ///< How many of the staged bytes come before it.
    frame_kind kind;
  };

  /// If not, a payload must stay in place until `on_payload_written`.
  static constexpr bool copies(std::uint32_t length) noexcept { return length <= largest_copied; }

  /// Puts bytes ahead of the first frame.
  void write_preamble(std::span<const std::byte> bytes);
  /// Throws `std::bad_alloc` if there is no memory for the batch. The link is then of no more use.
  result<pump_result> pump(byte_link& link, frame_source& source);

  [[nodiscard]] bool has_room() const noexcept { return staged_size_ < staged_limit_; }
  [[nodiscard]] std::size_t staged_size() const noexcept { return staged_size_; }

  /// There must be room.
  [[gnu::always_inline]] void add(const frame_header& header, const memory_cursor& payload = {}) {
    const bool copied = copies(payload.remaining());
    std::byte* const start = extend(frame_header::wire_size + (copied ? payload.remaining() : 0));
    header.encode(std::span<std::byte, frame_header::wire_size>{start, frame_header::wire_size},
                  counters);
    if (!copied) return gather(header.kind, payload);
    if (payload.remaining() == 0) return;
    if (carries_one_sided_data(header.kind)) one_sided_bytes_ += payload.remaining();
    payload.copy_rest_to(start + frame_header::wire_size);
  }

  [[nodiscard]] std::uint64_t one_sided_bytes() const noexcept { return one_sided_bytes_; }

  /// The payloads that are still to go, oldest first.
  [[nodiscard]] std::span<const gathered_payload> unfinished() const noexcept {
    return {gathered_.data() + first_gathered_, gathered_count_ - first_gathered_};
  }

  /// For the frames that are added from now on.
  link_counters counters;

 private:
  static constexpr std::uint32_t largest_copied = 8U << 10U;
  static constexpr std::uint32_t most_staged = 64U << 10U;
  static constexpr std::uint32_t most_gathered = 64;
  static constexpr std::size_t staging_bytes =
      most_staged + frame_header::wire_size + largest_copied;

  std::byte* extend(std::size_t count) noexcept {
    staged_size_ += static_cast<std::uint32_t>(count);
    return staged_ + (staged_size_ - count);
  }
  [[gnu::noinline]] void gather(frame_kind kind, memory_cursor payload);
  result<pump_result> write_batches(byte_link& link, frame_source& source);
  [[gnu::noinline]] void keep_rest();
  result<std::size_t> write_staged(byte_link& link);
  [[gnu::noinline]] result<std::size_t> write_gathered(byte_link& link, frame_source& source);
  void end_batch() noexcept;

  /// Headers, and the payloads that are copied.
  std::byte* staged_ = nullptr;
  /// Where a batch begins, so that a connection whose link has room needs no memory to go on.
  [[no_unique_address]] thread_buffer<frame_writer, staging_bytes> staging_;
  /// Where it is once the link has left some.
  borrowed_array<std::byte> kept_{staging_bytes};
  std::uint32_t staged_size_ = 0;
  std::uint32_t staged_limit_ = most_staged;  ///< 0 once no more payloads may be gathered.
  std::uint32_t written_ = 0;                 ///< Of the staged bytes.
  borrowed_array<gathered_payload> gathered_{most_gathered};
  std::uint32_t first_gathered_ = 0;
  std::uint32_t gathered_count_ = 0;
  std::uint32_t gathered_bytes_ = 0;
  std::uint64_t one_sided_bytes_ = 0;
};

}  // namespace adverb::detail::builtin
