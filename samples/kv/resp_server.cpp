#include "kv/resp_server.hpp"

#include <malloc.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <chrono>
#include <list>
#include <new>

#include "common/accept_loop.hpp"
#include "common/output.hpp"
#include "kv/resp_budget.hpp"
#include "kv/resp_connection.hpp"
#include "kv/valkey_stream.hpp"

namespace kv {
namespace {

using adverb::result;
using adverb::task;
using std::chrono::milliseconds;

constexpr std::size_t max_resp_clients = 10'000;
constexpr milliseconds retry_interval{20};

/// With more clients than this, the store's own protocol may run short of descriptors.
std::size_t clients_in_a_crowd() noexcept {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  const std::size_t most = limit.rlim_cur / 4 * 3;
  return most - std::min<std::size_t>(most, 32);
}

/// Accepts Redis clients, and assigns them to the cores round-robin.
class resp_server {
 public:
  resp_server(resp_listeners listeners, store& data, const resp_options& options)
      : listeners_(std::move(listeners)),
        data_(data),
        secret_(options.secret),
        budget_(options.budget_bytes, clients_) {}

  task<void> operator()(adverb::scope& tasks) {
    tasks.spawn(budget_.run());
    tasks.spawn(thin_out_crowds());
    if (listeners_.tcp) tasks.spawn(take_tcp_clients(tasks));
    if (listeners_.rdma) {
      const auto admit = std::bind_front(&resp_server::admit_rdma_client, this);
      const result<void> served = co_await sample::take_requests(tasks, *listeners_.rdma, admit);
      served.value();  // Throws, so that the scope cancels its other tasks.
    }
  }

 private:
  task<void> take_tcp_clients(adverb::scope& tasks) {
    for (bool short_of_memory = false;;) {
      const bool stopped = co_await adverb::stop_requested();
      if (stopped) co_return;
      try {
        if (std::exchange(short_of_memory, false))
          static_cast<void>(co_await adverb::sleep_for(retry_interval));
        co_await take_tcp_client(tasks);
      } catch (const std::bad_alloc&) {
        log_no_memory();
        short_of_memory = true;
      }
      co_await adverb::yield();
    }
  }

  task<void> take_tcp_client(adverb::scope& tasks) {
    if (clients_.size() < max_resp_clients) {
      result<adverb::stream_socket> socket = co_await listeners_.tcp->accept();
      if (socket == adverb::errc::cancelled) co_return;
      if (socket) {
        tasks.spawn(attend(make_tcp_link(std::move(*socket))));
        co_return;
      }
      log_no_place_("Redis clients have to wait: {}", socket.error());
    } else {
      log_no_place_("Redis clients have to wait: {} are connected, which is the limit",
                    max_resp_clients);
    }
    // When descriptors have run out, accept fails even if no client is waiting, so check with poll.
    pollfd newcomer{.fd = listeners_.tcp->native_handle(), .events = POLLIN, .revents = 0};
    if (::poll(&newcomer, 1, 0) == 1) drop_silent_clients(16, milliseconds{250});
    has_left_.reset();
    static_cast<void>(co_await adverb::with_timeout(retry_interval, has_left_.wait()));
  }

  task<void> admit_rdma_client(adverb::connection_request request) {
    try {
      if (clients_.size() < max_resp_clients) {
        task<void> attending = attend(make_rdma_link(std::move(request)));
        co_return co_await attending;
      }
      log_no_place_("turning Redis clients away: {} are connected, which is the limit",
                    max_resp_clients);
      drop_silent_clients(16, milliseconds{250});
    } catch (const std::bad_alloc&) {
      log_no_memory();
    }
  }

  task<void> thin_out_crowds() {
    for (;;) {
      try {
        if (clients_.size() <= crowd_) is_crowded_.reset();
        result<void> waited = co_await is_crowded_.wait();
        if (waited) waited = co_await adverb::sleep_for(milliseconds{250});
        if (!waited) co_return;
        drop_silent_clients(clients_.size() - std::min(clients_.size(), crowd_),
                            milliseconds{1000});
      } catch (const std::bad_alloc&) {
        log_no_memory();
      }
      co_await adverb::yield();
    }
  }

  /// Drops the oldest clients that have not sent a command, until `count` are being dropped.
  void drop_silent_clients(std::size_t count, milliseconds least_silence) noexcept {
    // A client may have been silent while in the listen backlog, so its core first gets time to
    // read any earlier input.
    const adverb::time_point latest = adverb::now() - (least_silence / 4);
    for (resp_client& each : clients_) {
      if (count == 0) return;
      if (!each.dropped) {
        if (each.has_sent_command || each.served_at > latest || each.quiet_for() < least_silence ||
            each.link->has_unread_input()) {
          continue;
        }
        each.drop();
        log_silent_(
            "short of descriptors (ulimit -n) or places: dropping Redis clients that have sent no "
            "command");
      }
      --count;
    }
  }

  task<void> attend(std::unique_ptr<resp_link> link) {
    auto client = clients_.end();
    try {
      client = clients_.emplace(clients_.end(), std::move(link));
      if (clients_.size() > crowd_) is_crowded_.set();
      const resp_link::answerer answer = [&] { return answer_on_core(*client); };
      const adverb::mailbox& core = data_.cores()[next_core_++ % data_.cores().size()];
      const result<void> served = co_await client->link->serve_on(core, answer);
      report(served);
    } catch (const std::bad_alloc&) {
      log_no_memory();
    }
    if (client != clients_.end()) {
      reclaim_memory(*client);
      clients_.erase(client);
    }
    has_left_.set();
  }

  task<void> answer_on_core(resp_client& client) {
    try {
      co_await answer_resp_client(client, data_, budget_, secret_);
    } catch (const std::bad_alloc&) {
      log_no_memory();
    }
  }

  void report(const result<void>& served) noexcept {
    if (served || served == adverb::errc::cancelled) return;
    if (served != adverb::errc::out_of_resources) return sample::log("{}", served.error());
    log_no_place_("turning Redis clients away: {}", served.error());
    drop_silent_clients(16, milliseconds{250});
  }

  /// malloc keeps freed memory for the core that used it, but the budget may lend those bytes to
  /// another core. So this returns freed memory to the system.
  void reclaim_memory(resp_client& departed) noexcept {
    untrimmed_bytes_ += departed.borrowed_bytes;
    if (untrimmed_bytes_ >= std::size_t{16} << 20U) {
      ::malloc_trim(0);
      untrimmed_bytes_ = 0;
    }
    budget_.take_back(departed, departed.borrowed_bytes);
  }

  void log_no_memory() noexcept {
    log_no_memory_("out of memory: dropping the Redis clients that need more");
  }

  resp_listeners listeners_;
  store& data_;
  std::optional<adverb::shared_secret> secret_;
  std::list<resp_client> clients_;  ///< The oldest first.
  resp_budget budget_;
  std::size_t next_core_ = 0;
  std::size_t untrimmed_bytes_ = 0;
  std::size_t crowd_ = clients_in_a_crowd();
  adverb::event is_crowded_;
  adverb::event has_left_;
  sample::log_once log_no_place_;
  sample::log_once log_silent_;
  sample::log_once log_no_memory_;
};

}  // namespace

task<result<adverb::listener>> listen_for_valkey(adverb::socket_address local) {
  const std::string address = "rdma://" + local.to_string();
  ADVERB_CO_TRY(adverb::listener listener, co_await adverb::listen(address));
  // With a wildcard address, one usable device is enough.
  std::vector<adverb::device> devices = adverb::device::list().value_or({});
  std::erase(devices, adverb::device::builtin());
  if (const auto only = listener.rdma_device()) devices = {*only};
  result<void> usable;
  for (const adverb::device& each : devices) {
    usable = valkey_stream::check_device(each);
    if (usable) break;
  }
  ADVERB_CO_TRY(usable);
  co_return listener;
}

task<void> serve_resp(resp_listeners listeners, store& data, resp_options options) {
  if (listeners.tcp) {
    // Without this limit, the kernel buffers megabytes of replies for each client that does not
    // read, outside the budget. Accepted sockets inherit the option.
    const int most_unsent = 128 << 10;
    ::setsockopt(listeners.tcp->native_handle(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &most_unsent,
                 sizeof most_unsent);
  }
  resp_server server{std::move(listeners), data, options};
  co_await adverb::with_scope(server);
}

}  // namespace kv
