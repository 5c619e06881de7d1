// The built-in device's frames, the rings that carry them through shared memory, and a channel's
// lane.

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

template <class Layout>
detail::shm::shared_mapping<Layout> fresh_memory() {
  const file_descriptor file = detail::shm::create_shared_file("fuzz", sizeof(Layout)).value();
  return detail::shm::map_shared<Layout>(file).value();
}

/// Each step has 9 bytes: what to do, and a number. The peer sets a word of the rings' control, or
/// this end looks, reads or writes that many bytes.
result<void> feed_rings(input bytes) {
  const simulation world;
  std::array<int, 2> sockets{};
  ::socketpair(AF_UNIX, SOCK_STREAM, 0, sockets.data());
  const file_descriptor peer{sockets[1]};
  auto memory = fresh_memory<detail::shm::rings>();
  auto& control = memory->control;
  detail::shm::ring_link link{file_descriptor{sockets[0]}, std::move(memory), nullptr,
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
    if (action % 8 == 4) static_cast<void>(link.try_to_sleep());
    if (action % 8 < 6) continue;
    std::vector<std::byte> own(number % 65536);
    iovec vector{own.data(), own.size()};
    const auto moved = action % 8 == 6 ? link.read({&vector, 1}) : link.write({&vector, 1});
    if (!moved) return moved.error();
    detail::expects(*moved <= own.size(), "no more moves than was asked for");
  }
  return {};
}

/// Stands in for a channel, and checks that the lane gives it nothing outside the right half.
class lane_user final : public detail::packet_consumer {
 public:
  explicit lane_user(const detail::shm::lane_layout& memory) noexcept : memory_(memory) {}

  bool try_consume(input packet) noexcept override {
    check_within(packet, 0);
    return packet.size() % 2 == 1;
  }
  void resume() noexcept override {}
  void on_violation(const char* rule) noexcept {
    outcome = error{errc::protocol_violation}.with_cause(rule);
  }

  void check_within(input bytes, std::size_t half) const noexcept {
    const input all = std::as_bytes(std::span{&memory_.halves[half], 1});
    detail::expects(bytes.empty() || (bytes.data() >= all.data() &&
                                      bytes.data() + bytes.size() <= all.data() + all.size()),
                    "a packet lies within its half of the lane");
  }

  result<void> outcome;

 private:
  const detail::shm::lane_layout& memory_;
};

/// The first byte gives the lane's size. Then each step has 9 bytes, as above. The peer sets the
/// next slot's header or its count of released packets, or this end looks, releases or writes.
task<result<void>> face_lane(input bytes) {
  std::array<int, 2> sockets{};
  ::socketpair(AF_UNIX, SOCK_STREAM, 0, sockets.data());
  const file_descriptor peer{sockets[1]};
  auto memory = fresh_memory<detail::shm::lane_layout>();
  detail::shm::lane_layout& shared = *memory;
  lane_user user{shared};
  detail::shm::ring_link link{file_descriptor{sockets[0]}, fresh_memory<detail::shm::rings>(),
                              std::move(memory), detail::role::accepting};
  if (bytes.empty()) co_return {};
  const auto lane = link.open_lane(
      detail::lane_provider::smallest_lane_bytes << (std::to_integer<unsigned>(bytes[0]) % 7),
      {user, detail::callback<>::to<&lane_user::resume>(&user),
       detail::callback<const char*>::to<&lane_user::on_violation>(&user)});

  std::uint32_t slots_set = 0;
  for (bytes = bytes.subspan(1); bytes.size() >= 9 && user.outcome; bytes = bytes.subspan(9)) {
    detail::shm::slot_header step{};
    std::memcpy(&step, &bytes[1], sizeof step);
    const unsigned action = std::to_integer<unsigned>(bytes[0]) % 8;
    // A mark of 0 stands for the right one, which a fuzzer would be slow to find.
    if (action == 0) {
      const std::uint32_t number = slots_set++;
      shared.halves[0].slots[number % detail::shm::lane_slots].publish(number + step.mark,
                                                                       step.length, step.place);
    }
    if (action == 1) shared.released[1].packets = step.mark;
    if (action == 2 && link.lane_has_news()) link.report_lane();
    if (action == 3 && lane->has_packet()) {
      user.check_within(lane->peek(), 0);
      lane->release();
    }
    if (action == 4) co_await yield();
    if (action < 5) continue;
    const std::span<std::byte> room =
        lane->reserve(step.length + 1U, static_cast<detail::traffic_class>(action % 2 == 1));
    user.check_within(room, 1);
    lane->commit(room.size());
  }
  co_return user.outcome;
}

result<void> feed_lane(input bytes) { return simulation{}.run(face_lane(bytes)); }

}  // namespace

std::vector<target> link_targets() {
  constexpr errc violation = errc::protocol_violation;
  const auto frame = [](std::string_view kind_and_length, std::string_view done,
                        std::string_view rest = "00000000 00000000 0000000000000000") {
    return fmt::format("{} {} 01000000 {} ", kind_and_length, done, rest);
  };
  const std::string at_8 = "'KEY.' 07000000 0800 'OFFSET'";
  const std::string report = " 02 0000000000000000 ";
  const std::string release = " 03 0000000000000000 ";
  std::string fill_lane;
  for (int i = 0; i < 5; ++i) fill_lane += " 06 00000000 ff07 0000 ";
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
      {"lane",
       feed_lane,
       {{{}, "00 00 00000000 0500 ffff" + report + "00 00000000 4000 7f00" + report + release},
        {{}, "00" + fill_lane + "01 02000000 0000 0000" + report + fill_lane},
        {violation, "00 00 00000000 7900 ffff" + report},
        {violation, "00 00 00000000 4100 7f00" + report},
        {violation, "06 00 00000000 0100 0020" + report},
        {violation, "00 00 00000000 0000 0000" + report},
        {violation, "00 01 09000000 0000 0000" + fill_lane}}},
  };
}

}  // namespace adverb::fuzz
