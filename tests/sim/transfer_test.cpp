// An owner lends pages and reuses each at once, while its peers read and write them under faults.

#include <adverb/runtime/internal/rare_state.hpp>

#include <deque>
#include <functional>
#include <numeric>

#include "trial.hpp"

namespace adverb::test {
namespace {

constexpr std::string_view right_bytes = "a READ's complete pages have the bytes that were lent";
constexpr std::string_view no_late_write = "no WRITE lands on a page that was reused";

/// What the workload does wrong on purpose, to show that its checks would notice.
enum class sabotage : std::uint8_t {
  none,
  /// The owner reuses pages when its timer fires, and the lease lives on.
  broken_lease,
  /// A writer sends its pages again by another connection, while the first may still deliver them.
  early_resend,
};

struct offer {
  std::string note;
  std::vector<std::byte> token;
  std::vector<std::uint32_t> pages;
  std::size_t first_seed = 0;  ///< The nth page is to have the pattern of this plus n.
  bool is_for_writing = false;
  bool is_reused = false;
  /// The writer has written all of it, or is about to with a transfer that releases the lease.
  bool is_claimed_written = false;
  int notes = 0;
};

class page_play {
 public:
  page_play(trial& run, sabotage fault) : run_(run), sabotage_(fault) {
    for (std::uint64_t count = 1 + run.below(3); addresses_.size() < count;) {
      addresses_.push_back(fmt::format("sim://rail{}", addresses_.size()));
    }
    std::iota(free_.begin(), free_.end(), 0U);
    for (const std::uint32_t page : free_) refill(page);
    options_.channel.liveness_limit = run.one_in(2) ? 10s : 200ms;
    options_.channel.connection.send_depth = 2U << run.below(8);
    options_.channel.connection.timeout = run.one_in(2) ? 10s : 50ms;
    if (run.one_in(4)) options_.channel.secret = must(shared_secret::from_text("sesame"));
    options_.stall_limit = 5ms;
    options_.give_up_after = spares_a_rail_ || run.one_in(2) ? 10s : 40ms;
  }

  task<> operator()() {
    simulation& world = run_.world();
    auto nodes = when_all(world.run_node("sim://owner", [this] { return own(); }),
                          world.run_node("sim://peer0", [this] { return borrow("sim://peer0"); }),
                          world.run_node("sim://peer1", [this] { return borrow("sim://peer1"); }));
    co_await when_any(std::move(nodes), is_over_.wait());
    // By then every partition has healed.
    static_cast<void>(co_await sleep_for(40s));
    for (const std::uint32_t page : free_) check_untouched(page);
    run_.check(run_.has_faults() || successes_ > 0, "some transfer succeeds");
  }

 private:
  static constexpr std::uint32_t pool_pages = 48;

  [[nodiscard]] std::span<std::byte> page_of(registered_slice memory, std::uint64_t index) const {
    return memory.bytes().subspan(index * page_bytes_, page_bytes_);
  }
  void refill(std::uint32_t page) { fill(page_of(pool_, page), seeds_[page] = next_seed_++); }
  void check_untouched(std::uint32_t page) {
    run_.check(holds(page_of(pool_, page), seeds_[page]), no_late_write);
  }
  [[nodiscard]] bool has_arrived(const offer& lent, std::size_t place) const {
    return holds(page_of(pool_, lent.pages[place]), lent.first_seed + place);
  }
  void check_written(const offer& lent, std::string_view promise) {
    for (std::size_t i = 0; i < lent.pages.size(); ++i) run_.check(has_arrived(lent, i), promise);
  }

  // The owner

  task<> own() {
    transfer_engine engine =
        must(co_await transfer_engine::listen(run_.domain(), addresses_, options_));
    segment pool = must(engine.expose("pool", pool_, access::remote_read | access::remote_write));
    co_await when_all(hear_notes(engine), lend_in_turn(pool), lend_in_turn(pool),
                      lend_in_turn(pool));
  }

  task<> hear_notes(transfer_engine& engine) {
    while (const auto note = co_await engine.next_note()) {
      offer& lent = all_.at(std::stoul(note->text));
      run_.check(++lent.notes == 1, "a note comes once");
      if (note->outcome && !lent.is_reused) check_written(lent, "a note comes after its data");
    }
  }

  offer& fill_offer() {
    offer& lent = all_.emplace_back(offer{.note = std::to_string(all_.size())});
    lent.is_for_writing = run_.one_in(2);
    lent.first_seed = next_seed_;
    for (std::uint64_t left = 1 + run_.below(pool_pages / 3); left > 0; --left) {
      // The newest are the likeliest, so that pages are reused soon.
      std::swap(free_.back(), free_[run_.one_in(2) ? free_.size() - 1 : run_.below(free_.size())]);
      check_untouched(lent.pages.emplace_back(free_.back()));
      free_.pop_back();
      if (lent.is_for_writing) {
        ++next_seed_;
      } else {
        refill(lent.pages.back());
      }
    }
    return lent;
  }

  task<> lend_in_turn(segment& pool) {
    // Destroying a lease also ends it, which would hide an `end` that did not.
    std::vector<lease> kept;
    for (bool is_stopped = false; !is_stopped; is_stopped = co_await stop_requested()) {
      if (all_.size() >= 40 && successes_ > 0) is_over_.set();
      if (all_.size() >= 400) is_over_.set();
      offer& lent = fill_offer();
      const duration term = spares_a_rail_ ? 1h : 100us * (1 << run_.below(13));
      const bool breaks = sabotage_ == sabotage::broken_lease;
      lease held = must(pool.lend({page_bytes_, lent.pages},
                                  lent.is_for_writing ? access::remote_write : access::remote_read,
                                  breaks ? 1h : term));
      lent.token.assign(held.token().begin(), held.token().end());
      open_.push_back(&lent);
      has_offer_.set();

      const time_point deadline = now() + term;
      result<void> ended = error{errc::timed_out};
      if (breaks) {
        static_cast<void>(co_await sleep_for(term));
        kept.push_back(std::move(held));
      } else if (spares_a_rail_ || !run_.one_in(8)) {
        ended = co_await held.end();
        kept.push_back(std::move(held));
      } else if (run_.one_in(2)) {
        co_await run_.pause();
        ended = co_await held.revoke();
        kept.push_back(std::move(held));
      } else {
        co_await run_.pause();
        const lease gone = std::move(held);
      }
      run_.check(now() <= deadline + 1ms, "a lease ends in its term");
      if (ended && lent.is_claimed_written) check_written(lent, "a released WRITE has all arrived");
      reuse(lent);
    }
  }

  void reuse(offer& lent) {
    for (std::size_t i = 0; i < lent.pages.size(); ++i) {
      if (!lent.is_for_writing) check_untouched(lent.pages[i]);
      refill(free_.emplace_back(lent.pages[i]));
    }
    lent.is_reused = true;
  }

  // Its peers

  task<std::optional<transfer_peer>> connect() {
    for (result<void> slept; slept; slept = co_await sleep_for(5ms)) {
      const std::string& to = addresses_[run_.below(addresses_.size())];
      result<transfer_peer> peer = co_await transfer_peer::connect(run_.domain(), to, options_);
      if (peer) co_return std::move(*peer);
    }
    co_return std::nullopt;
  }

  task<> borrow(std::string node) {
    std::optional<transfer_peer> peer = co_await connect();
    if (peer) co_await several(run_, 3, &page_play::take_offers, this, &*peer, node);
  }

  task<> take_offers(transfer_peer* peer, std::string node) {
    result<remote_segment> pool = error{errc::not_found};
    for (bool is_stopped = false; !is_stopped; is_stopped = co_await stop_requested()) {
      if (!pool) {
        pool = co_await peer->open("pool");
      } else if (open_.empty()) {
        has_offer_.reset();
        static_cast<void>(co_await has_offer_.wait());
      } else {
        offer& lent = *open_.front();
        open_.pop_front();
        if (lent.is_reused && !run_.one_in(4)) continue;
        const auto both = co_await when_all(use(*peer, *pool, lent), strike(node));
        const result<void>& used = std::get<0>(both);
        run_.check(used || !spares_a_rail_ || is_over_.is_set(), "a dead rail costs only time");
        if (used == errc::peer_restarted) pool = used.error();
      }
    }
  }

  task<result<void>> use(transfer_peer& peer, remote_segment pool, offer& lent) {
    if (run_.one_in(6)) static_cast<void>(co_await sleep_for(10 * run_.short_while()));
    const bool releases_apart = run_.one_in(3);
    const std::size_t half = run_.below(lent.pages.size());
    result<void> done;
    if (sabotage_ == sabotage::early_resend && lent.is_for_writing && !lent.is_reused) {
      co_return co_await write_twice(peer, pool, lent);
    }
    if (half > 0) done = co_await move(peer, pool, lent, {0, half}, {lent.token, true});
    if (done) {
      lent.is_claimed_written = lent.is_for_writing;
      const transfer_options last{lent.token, releases_apart,
                                  lent.is_for_writing ? lent.note : std::string_view{}};
      done = co_await move(peer, pool, lent, {half, lent.pages.size()}, last);
    }
    if (done) ++successes_;
    if (done && releases_apart) co_return co_await peer.release(lent.token);
    if (done || run_.one_in(2)) co_return done;
    lent.is_claimed_written = false;
    static_cast<void>(co_await peer.release(lent.token));
    co_return done;
  }

  /// Its first try names no lease, which is how it gets past the engine's own care.
  task<result<void>> write_twice(transfer_peer& peer, remote_segment pool, offer& lent) {
    std::optional<transfer_peer> second = co_await connect();
    if (!second || lent.is_reused) co_return error{errc::cancelled};
    const std::pair<std::size_t, std::size_t> all{0, lent.pages.size()};
    const auto resend = [&]() -> task<result<void>> {
      static_cast<void>(co_await sleep_for(150us));
      co_return co_await move(*second, pool, lent, all, {lent.token});
    };
    const auto both = co_await when_all(move(peer, pool, lent, all, {}), resend());
    co_return std::get<1>(both);
  }

  task<result<void>> move(transfer_peer& peer, remote_segment pool, offer& lent,
                          std::pair<std::size_t, std::size_t> places, transfer_options options) {
    const auto [first, end] = places;
    const registered_slice own = run_.take((end - first) * page_bytes_);
    std::vector<std::uint32_t> indices(end - first);
    std::iota(indices.begin(), indices.end(), 0U);
    for (const std::uint32_t i : indices) {
      if (lent.is_for_writing) fill(page_of(own, i), lent.first_seed + first + i);
    }
    const page_plan plan{
        page_bytes_, {own, indices}, {pool, std::span{lent.pages}.subspan(first, end - first)}};
    const duration limit = spares_a_rail_ || !run_.one_in(5) ? 1h : 2 * run_.short_while();
    auto moving = lent.is_for_writing ? peer.write(plan, options) : peer.read(plan, options);
    const result<void> moved = co_await with_timeout(limit, std::move(moving));

    const auto* const report = moved ? nullptr : moved.error().attachment<completed_pages>();
    run_.check(moved || report != nullptr || moved == errc::peer_restarted,
               "an error says which pages are complete");
    for (const std::uint32_t i : indices) {
      if (!moved && (report == nullptr || !report->is_complete.at(i))) continue;
      if (!moved) adverb::detail::note_rare_state("failed transfer had a complete page");
      if (!lent.is_for_writing) {
        run_.check(holds(page_of(own, i), lent.first_seed + first + i), right_bytes);
      } else if (!lent.is_reused) {
        run_.check(has_arrived(lent, first + i), "a WRITE's complete pages have arrived");
      }
    }
    run_.retire(own);
    co_return moved;
  }

  /// A partition of a whole node stands for a process that is paused.
  task<> strike(std::string node) {
    if (!run_.one_in(4)) co_return;
    const result<void> slept = co_await sleep_for(run_.short_while());
    if (!slept || (spares_a_rail_ && addresses_.size() == 1)) co_return;
    simulation& world = run_.world();
    const std::string& rail = addresses_[run_.below(addresses_.size() - (spares_a_rail_ ? 1 : 0))];
    const duration length = 500us * (1 << run_.below(10));
    if (run_.one_in(2)) node = "sim://owner";
    switch (run_.below(spares_a_rail_ || sabotage_ != sabotage::none ? 4 : 8)) {
      case 0: world.cut(rail); break;
      case 1: world.partition(rail, length); break;
      case 2:
      case 3: world.partition("sim://peer0", rail, length); break;
      case 4: world.cut(node); break;
      case 5: world.partition(node, length); break;
      case 6: world.restart(node, length); break;
      default:
        if (run_.one_in(2)) world.partition(node, length);
        world.crash(node, length);
    }
  }

  trial& run_;
  sabotage sabotage_;
  /// Faults then strike all rails but the last, and no transfer may fail.
  bool spares_a_rail_ = !run_.has_faults() && sabotage_ == sabotage::none && run_.one_in(3);
  std::uint64_t page_bytes_ = 8 + run_.below(run_.one_in(8) ? 12'000 : 600);
  registered_slice pool_ = run_.take(pool_pages * page_bytes_);
  std::vector<std::string> addresses_;
  rail_options options_;
  std::vector<std::uint32_t> free_ = std::vector<std::uint32_t>(pool_pages);
  std::array<std::size_t, pool_pages> seeds_{};  ///< Of what the owner last wrote to each page.
  std::size_t next_seed_ = 1;
  std::deque<offer> all_;
  std::deque<offer*> open_;
  event has_offer_;
  event is_over_;
  int successes_ = 0;
};

template <sabotage Fault>
task<> play_pages(trial& run) {
  page_play play{run, Fault};
  co_await play();
}

/// Whether a seed without faults of the fabric's own breaks that promise first.
bool is_caught(task<> (&workload)(trial&), std::string_view promise) {
  for (std::uint64_t seed = 0; seed < 120; seed += 2) {
    if (trial{seed, links::fast}.run(workload) == promise) return true;
  }
  return false;
}

TEST_CASE("pages that are reused at once never show wrong bytes, under any fault") {
  for_each_seed(
      play_pages<sabotage::none>,
      {"READ sent again", "WRITE sent again", "rail stalled", "rail fenced for its writer",
       "open WRITE fenced by its owner", "open WRITE lost its writer", "request came again",
       "engine restarted", "engine forgot its peer", "transfer was not confirmed",
       "failed transfer had a complete page"});
}

TEST_CASE("the workload catches a lease that is broken") {
  CHECK(is_caught(play_pages<sabotage::broken_lease>, right_bytes));
  CHECK(is_caught(play_pages<sabotage::broken_lease>, no_late_write));
}

TEST_CASE("the workload catches a WRITE that is resent too early") {
  CHECK(is_caught(play_pages<sabotage::early_resend>, no_late_write));
}

}  // namespace
}  // namespace adverb::test
