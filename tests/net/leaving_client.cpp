// Connects to the address in its argument, and returns from main with 64 operations in flight.

#include <adverb/adverb.hpp>

#include <fmt/core.h>

#include <chrono>
#include <cstdint>

namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t operations = 64;
constexpr std::uint64_t slot_bytes = 1024;

struct tally {
  tally() = default;
  tally(tally&&) = delete;
  ~tally() { fmt::print("{} ended\n", ended); }

  int began = 0;
  int ended = 0;
};

/// A NIC serves a paused process's memory, so this goes on until it is stopped.
adverb::task<> keep_busy(adverb::queue_pair& qp, std::uint64_t index, adverb::registered_slice near,
                         adverb::remote_slice far, tally& count) {
  ++count.began;
  adverb::result<adverb::work_completion> done = adverb::work_completion{};
  while (done) {
    // When the reactor stops this task, `qp` has gone, though its last operation may have
    // succeeded.
    const bool stopped = co_await adverb::stop_requested();
    if (stopped) break;
    if (index % 3 == 0) done = co_await qp.read(near, far);
    if (index % 3 == 1) done = co_await qp.write(near, far);
    if (index % 3 == 2) done = co_await qp.recv(near);
  }
  ++count.ended;
}

adverb::task<> greet(adverb::queue_pair& qp) {
  // The server pauses once it has this, and may never acknowledge it.
  static_cast<void>(co_await qp.send(adverb::registered_slice{}));
}

adverb::task<> let_them_start() { (co_await adverb::sleep_for(100ms)).value(); }

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  tally count;
  adverb::reactor reactor{{.wait = adverb::wait_policy::sleep}};
  auto qp = reactor.run(adverb::connect(argv[1], {.timeout = 30s, .rnr_retry = 0})).value();
  const auto wire = qp.peer_private_data().first(adverb::remote_slice::wire_size);
  const adverb::remote_slice far = adverb::remote_slice::decode(wire).value();
  const adverb::region near = qp.domain().allocate(far.size(), adverb::access::read_target).value();

  reactor.spawn(greet(qp));
  for (std::uint64_t i = 0; i < operations; ++i) {
    reactor.spawn(keep_busy(qp, i, near.slice(i * slot_bytes, slot_bytes),
                            far.slice(i * slot_bytes, slot_bytes), count));
  }
  reactor.run(let_them_start());
  fmt::print("{} in flight\n", count.began - count.ended);
}
