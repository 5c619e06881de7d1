// The built-in device's frames, and the rings that carry them through shared memory.

#include <adverb/runtime/detail/timer.hpp>
#include <adverb/verbs/internal/queue_pair_setup.hpp>

#include <sys/socket.h>

#include <cstring>

#include "builtin/wire.hpp"
#include "target.hpp"
#include "transport/shm/ring_link.hpp"

namespace adverb::fuzz {
namespace {

/// Gives one piece every microsecond, and swallows all that is written.
class scripted_link final : public detail::byte_link {
 public:
  explicit scripted_link(input script) noexcept : script_(script) {}

  void start(detail::callback<> on_ready) override {
    pieces_ = pieces_of(script_);
    on_ready_ = on_ready;
    clock_.start(detail::deadline_after(std::chrono::microseconds{10}));
  }
  void stop() noexcept override { clock_.cancel(); }
  [[nodiscard]] bool hung_up() const noexcept override { return false; }
  [[nodiscard]] bool drained() const noexcept override { return false; }

  result<std::size_t> read(std::span<iovec> into) override {
    const std::size_t before = arrived_.size();
    for (const iovec& vector : into) {
      const std::size_t count = std::min(vector.iov_len, arrived_.size());
      std::copy_n(arrived_.begin(), count, static_cast<std::byte*>(vector.iov_base));
      arrived_ = arrived_.subspan(count);
    }
    return before - arrived_.size();
  }

  result<std::size_t> write(std::span<iovec> from) override {
    std::size_t total = 0;
    for (const iovec& vector : from)
      total += std::string{static_cast<const char*>(vector.iov_base), vector.iov_len}.size();
    return total;
  }

 private:
  void tick() {
    if (arrived_.empty() && next_ < pieces_.size()) arrived_ = pieces_[next_++];
    if (!arrived_.empty() || next_ < pieces_.size())
      clock_.start(detail::deadline_after(std::chrono::microseconds{1}));
    (*on_ready_)();
  }

  input script_;
  std::vector<input> pieces_;
  std::size_t next_ = 0;
  input arrived_;
  std::optional<detail::callback<>> on_ready_;
  detail::timer clock_{detail::callback<>::to<&scripted_link::tick>(this)};
};

/// No input can guess a key or an address. So "KEY" and a byte stand for the key, and two bytes and
/// "OFFSET" for the address that far into the memory.
void relocate(std::span<std::byte> script, remote_slice memory) {
  for (std::size_t at = 0; at + 8 <= script.size(); ++at) {
    const std::string_view here = text_of(script.subspan(at, 8));
    std::int16_t offset = 0;
    std::memcpy(&offset, here.data(), sizeof offset);
    const std::uint64_t address = memory.address() + static_cast<std::uint64_t>(offset);
    const std::uint32_t key = memory.key();
    if (here.starts_with("KEY")) std::memcpy(&script[at], &key, sizeof key);
    if (here.ends_with("OFFSET")) std::memcpy(&script[at], &address, sizeof address);
  }
}

task<result<void>> face_frames(input frames) {
  // On the heap, so that the sanitizer guards each one's ends.
  std::array memories{std::vector<std::byte>(256), std::vector<std::byte>(64),
                      std::vector<std::byte>(20'000), std::vector<std::byte>(16)};
  std::vector script(frames.begin(), frames.end());
  const detail::builtin::greeting request{
      .rnr_retry = rnr_retry_forever, .outgoing_reads = 2, .incoming_reads = 2};
  auto endpoint = detail::make_accepting_endpoint(
      device::builtin(), {std::make_unique<scripted_link>(script), transport::sim, "here", "there"},
      request.encode());
  const detail::queue_pair_setup setup{{.incoming_reads = 2}};
  queue_pair pair = detail::make_queue_pair(std::move(endpoint).value(), setup).value();
  std::vector<region> regions;
  for (auto& memory : memories) {
    const access remote = access::remote_read | access::remote_write | access::remote_atomic;
    regions.push_back(pair.domain()
                          .register_memory(memory, regions.empty() ? remote : access::read_target)
                          .value());
  }
  const remote_slice open = pair.describe(regions[0]).value();
  relocate(script, open);
  (co_await pair.establish()).value();

  const remote_slice far = open.slice(0, 16);
  auto all = when_all(pair.recv(regions[1]), pair.recv(regions[2]), pair.read(regions[3], far),
                      pair.fetch_add(far.slice(0, 8), 1), pair.send(regions[2]),
                      pair.write(regions[0], open));
  auto verdict = [&]() -> task<result<void>> {
    static_cast<void>(co_await with_timeout(std::chrono::seconds{1}, pair.wait_closed()));
    const result<void> status = pair.status();
    pair.abort();
    co_return status;
  };
  auto both = when_all(std::move(all), verdict());
  co_return std::get<1>(co_await both);
}

result<void> feed_frames(input bytes) { return simulation{}.run(face_frames(bytes)); }

/// Each step has 9 bytes: what to do, and a number. The peer sets a word of the rings' control, or
/// this end looks, reads or writes that many bytes.
result<void> feed_rings(input bytes) {
  const simulation world;
  std::array<int, 2> sockets{};
  ::socketpair(AF_UNIX, SOCK_STREAM, 0, sockets.data());
  const file_descriptor peer{sockets[1]};
  auto memory = detail::shm::map_rings(detail::shm::create_rings().value()).value();
  auto& control = memory->control;
  detail::shm::ring_link link{file_descriptor{sockets[0]}, std::move(memory),
                              detail::role::accepting};
  event ready;
  link.start(detail::callback<>::to<&event::set>(&ready));

  for (; bytes.size() >= 9; bytes = bytes.subspan(9)) {
    std::uint64_t number = 0;
    std::memcpy(&number, &bytes[1], sizeof number);
    const auto action = std::to_integer<unsigned>(bytes[0]);
    detail::shm::ring_control& ring = control[action / 8 % 2];
    if (action % 8 == 0) ring.written = number;
    if (action % 8 == 1) ring.taken = number;
    if (action % 8 == 2) ring.reader_sleeps = ring.writer_sleeps = number % 2;
    if (action % 8 == 3 && link.has_news()) link.report();
    if (action % 8 == 4) link.try_to_sleep();
    if (action % 8 < 6) continue;
    std::vector<std::byte> own(number % 65536);
    iovec vector{own.data(), own.size()};
    const auto moved = action % 8 == 6 ? link.read({&vector, 1}) : link.write({&vector, 1});
    if (!moved) return moved.error();
    detail::expects(*moved <= own.size(), "no more moves than was asked for");
  }
  return {};
}

}  // namespace

std::vector<target> link_targets() {
  constexpr errc violation = errc::protocol_violation;
  const auto frame = [](std::string_view kind_and_length, std::string_view done,
                        std::string_view rest = "00000000 00000000 0000000000000000") {
    return fmt::format("{} {} 01000000 {} ", kind_and_length, done, rest);
  };
  const std::string at_8 = "'KEY.' 07000000 0800 'OFFSET'";
  const std::string look = " 03 0000000000000000 ";
  return {
      {"frames",
       feed_frames,
       {{{},
         frame("01000000 02000000", "00000000") + "'h~~i'" +
             frame("04000000 01000000", "00000000", at_8) + "'x'"},
        {{},
         frame("05000000 10000000", "00000000", at_8) +
             frame("06000000 10000000", "00000000", at_8) + "'0123456789abcdef'"},
        {{},
         frame("08000000 10000000", "01000000") + "'0123456789abcdef'" +
             frame("09000000 00000000", "02000000") + "'~~'" +
             frame("0a000000 00000000", "04000000")},
        {errc::disconnected, frame("03000000 f9000000", "00000000", at_8)},
        {violation, frame("03000000 ffffffff", "00000000", at_8)},
        {violation, frame("08000000 11000000", "00000000")},
        {violation, frame("0a000000 00000000", "ffffff7f")},
        {errc::remote_access, frame("0b020000 00000000", "00000000")}}},
      {"rings",
       feed_rings,
       {{{}, "00 0001000000000000" + look + "06 0002000000000000 07 ffff000000000000"},
        {violation, "00 0100020000000000" + look + "06 0100000000000000"},
        {violation, "00 ffffffffffffff7f" + look + "06 0100000000000000"}}},
  };
}

}  // namespace adverb::fuzz
