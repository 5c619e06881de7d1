#include <algorithm>
#include <random>

#include "builtin/frame_reader.hpp"
#include "builtin/frame_writer.hpp"
#include "support/connection.hpp"

namespace adverb::test {
namespace {

namespace builtin = detail::builtin;

/// Gives back what was written to it, and notes how that was done.
class loop_link final : public detail::byte_link {
 public:
  void start(detail::callback<> /*on_ready*/) override {}
  void stop() noexcept override {}
  [[nodiscard]] bool hung_up() const noexcept override { return false; }
  [[nodiscard]] bool drained() const noexcept override { return taken_ == bytes_.size(); }

  result<std::size_t> write(std::span<iovec> from) override {
    ++writes;
    const std::size_t before = bytes_.size();
    for (const iovec& vector : from) {
      const std::size_t length = std::min(vector.iov_len, room);
      const auto* const first = static_cast<const std::byte*>(vector.iov_base);
      bytes_.insert(bytes_.end(), first, first + length);
      room -= length;
      count_if_direct(first, length);
    }
    return bytes_.size() - before;
  }

  result<std::size_t> read(std::span<iovec> into) override {
    ++reads;
    const std::size_t before = taken_;
    for (const iovec& vector : into) {
      const std::size_t length = std::min(vector.iov_len, bytes_.size() - taken_);
      auto* const first = static_cast<std::byte*>(vector.iov_base);
      std::copy_n(bytes_.data() + taken_, length, first);
      taken_ += length;
      count_if_direct(first, length);
    }
    return taken_ - before;
  }

  std::size_t room = SIZE_MAX;
  std::size_t writes = 0;
  std::size_t reads = 0;
  std::span<const std::byte> watched;
  std::size_t direct_bytes = 0;  ///< Moved straight to or from `watched`.

 private:
  void count_if_direct(const std::byte* first, std::size_t length) {
    if (std::less_equal{}(watched.data(), first) &&
        std::less{}(first, std::to_address(watched.end())))
      direct_bytes += length;
  }

  std::vector<std::byte> bytes_;
  std::size_t taken_ = 0;
};

/// Messages that lie end to end, each in `parts` elements, as the source or the sink of frames.
class messages final : public builtin::frame_source, public builtin::frame_sink {
 public:
  messages(const std::vector<std::uint32_t>& sizes, std::uint32_t parts) : sizes_(sizes) {
    for (const std::uint32_t size : sizes) memory.resize(memory.size() + size);
    std::span<std::byte> rest = memory;
    for (const std::uint32_t size : sizes) {
      std::vector<ibv_sge>& list = lists_.emplace_back();
      for (std::uint32_t i = 0; i < parts; ++i) {
        list.push_back(builtin::element_for(rest.first((size + i) / parts)));
        rest = rest.subspan(list.back().length);
      }
    }
  }

  void fill(builtin::frame_writer& writer) noexcept override {
    for (; done < sizes_.size() && writer.has_room(); ++done) {
      writer.add({.kind = builtin::frame_kind::send, .length = sizes_[done]}, next_payload());
      if (!builtin::frame_writer::copies(sizes_[done])) ++in_use;
    }
  }
  void on_payload_written(builtin::frame_kind /*kind*/) noexcept override { --in_use; }

  bool on_header(const builtin::frame_header& header, builtin::link_counters /*counters*/,
                 builtin::memory_cursor& payload) noexcept override {
    if (done == sizes_.size() || header.length != sizes_[done]) return false;
    payload = next_payload();
    return true;
  }
  bool on_payload(const builtin::frame_header& /*header*/) noexcept override {
    ++done;
    return true;
  }

  std::vector<std::byte> memory;
  std::size_t done = 0;
  std::size_t in_use = 0;

 private:
  [[nodiscard]] builtin::memory_cursor next_payload() const noexcept {
    return {lists_[done], sizes_[done], builtin::memory_cursor::own_memory};
  }

  std::vector<std::uint32_t> sizes_;
  std::vector<std::vector<ibv_sge>> lists_;
};

TEST_CASE("large messages leave in one call, and are read into place with one call each") {
  const std::vector<std::uint32_t> sizes(13, 64 * kib);
  messages sent{sizes, 2};
  messages received{sizes, 1};
  fill(sent.memory, 1);
  loop_link link;

  link.watched = sent.memory;
  builtin::frame_writer writer;
  CHECK(must(writer.pump(link, sent)) == builtin::pump_result::all);
  CHECK(link.writes == 1);
  CHECK(std::exchange(link.direct_bytes, 0) == sent.memory.size());

  link.watched = received.memory;
  builtin::frame_reader reader{link};
  while (!link.drained()) must(reader.pump(link, received));
  CHECK(link.reads <= sizes.size());
  // The first read can't know what is coming.
  CHECK(link.direct_bytes >= 10 * (63 * kib));
  CHECK(holds(received.memory, 1));
}

TEST_CASE("frames of any sizes arrive whole, wherever the link cuts their batch") {
  for (std::uint32_t seed = 1; seed <= 32; ++seed) {
    CAPTURE(seed);
    std::mt19937 random{seed};
    const auto below = [&](std::uint32_t bound) {
      return static_cast<std::uint32_t>(random() % bound);
    };
    std::vector<std::uint32_t> sizes(150);
    for (std::uint32_t& size : sizes) size = below(2U << (seed % 2 == 0 ? 14 : below(18)));
    sizes[below(150)] = (2 * mib) + 1;
    messages sent{sizes, 1 + (seed % 16)};
    messages received{sizes, 1 + below(16)};
    fill(sent.memory, seed);

    loop_link link;
    builtin::frame_writer writer;
    builtin::frame_reader reader{link};
    for (int turn = 0; turn < 10'000 && received.done < sizes.size(); ++turn) {
      link.room = below(2U << below(22));
      must(writer.pump(link, sent));
      must(reader.pump(link, received));
    }
    CHECK(received.done == sizes.size());
    CHECK(sent.in_use == 0);
    CHECK(holds(received.memory, seed));
  }
}

}  // namespace
}  // namespace adverb::test
