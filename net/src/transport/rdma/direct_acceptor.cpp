// The listener's side of setting a queue pair up over TCP, up to the client's `connect`.

#include <adverb/runtime/detail/timer.hpp>
#include <adverb/runtime/internal/slow_call.hpp>
#include <adverb/verbs/internal/port_scan.hpp>
#include <adverb/verbs/internal/removal_watch.hpp>

#include <algorithm>
#include <chrono>
#include <list>

#include "direct_endpoint.hpp"
#include "host_ports.hpp"
#include "path_probe.hpp"
#include "transport/transport.hpp"

namespace adverb::detail {
namespace {

class direct_acceptor final : public acceptor, inquiry_taker {
 public:
  direct_acceptor(const queue_pair_setup& setup, accept_queue& arrivals)
      : setup_(setup),
        settings_(std::make_shared<const fabric_settings>(*setup.fabric)),
        arrivals_(arrivals) {
    arrivals_.direct = this;
  }

  ~direct_acceptor() override { arrivals_.direct = nullptr; }

  /// Its peers come through the TCP acceptor.
  void admit() noexcept override {}

 private:
  static constexpr std::size_t most_sessions = 8192;
  /// These two are of all sessions together. Further ones wait.
  static constexpr std::size_t most_live_probes = 1024;
  /// One for an address that nobody has holds a thread for a second.
  static constexpr long most_probes_being_made = 4;

  /// What slow work leaves for a session. The work owns it too, so a session can end at any time.
  struct findings {
    result<host_ports> ports = host_ports{};
    result<std::shared_ptr<path_probe>> probe = error{errc::cancelled};
  };

  struct answered_probe {
    std::shared_ptr<path_probe> own;
    std::uint8_t port;
    queue_pair_address peer;
  };

  class session final : public newcomer {
   public:
    explicit session(direct_acceptor& owner) : owner_(owner) {}
    session(session&&) = delete;
    ~session() {
      work_.abandon();
      owner_.live_probes_ -= probes_begun_;
    }

    void start(link_ends&& ends, std::list<session>::iterator place) noexcept {
      ends_ = std::move(ends);
      place_ = place;
      deadline_.start(deadline_after(owner_.arrivals_.greeting_timeout));
      work_.start([found = found_, settings = owner_.settings_, ip = *ends_.local_ip,
                   node = numa_node_of_this_thread()] {
        found->ports = host_ports::find(*settings, ip, node);
      });
    }

    bool evict_if_silent(resource lacking) noexcept override {
      if (now() < answered_at_ + std::chrono::seconds{1} || ends_.link->has_input()) return false;
      refuse(lacking);
      return true;
    }

   private:
    void on_work_done() noexcept try {
      const result<void> answered = probes_begun_ == 0 ? send_transport_list() : answer_probe();
      if (!answered) return leave();
      ends_.link->start(callback<>::to<&session::on_link_ready>(this));
      await_question();
    } catch (const std::bad_alloc&) {
      owner_.arrivals_.shortages->report(out_of_memory("accept a connection"));
      leave();
    }

    void await_question() noexcept {
      answered_at_ = now();
      owner_.arrivals_.newcomers.push_back(*this);
      read_soon_.request();
    }

    /// Fails also if there is no port, and so nothing more to say.
    result<void> send_transport_list() {
      transport_list listed = owner_.arrivals_.listed;
      if (result<host_ports>& found = found_->ports; found) {
        owner_.keep_open(found->devices);
        listed.has_rdma_device = !found->devices.empty();
        found->narrow_to(owner_.setup_);
        listed.ports = found->described;
        listed.prefers_cm = found->address_needs_cm();
      } else {
        owner_.arrivals_.shortages->report(found.error());
      }
      const result<void> sent = write_whole(*ends_.link, listed.encode_with_ports());
      return sent && listed.ports.empty() ? error{errc::no_device} : sent;
    }

    result<void> answer_probe() {
      setup_message answer{setup_kind::probe_answer};
      if (const auto& probe = found_->probe; probe) {
        answer.address = (*probe)->address();
        probes_.push_back({*probe, question_.port, question_.address});
      } else if (probe == errc::unreachable) {
        answer.status = probe_status::no_path;
      } else {
        answer.status = probe_status::failed;
        if (probe == errc::out_of_resources) owner_.arrivals_.shortages->report(probe.error());
      }
      return write_whole(*ends_.link, answer.encode());
    }

    void on_link_ready() noexcept try {
      // One question at a time.
      if (!linked()) return;
      const result<std::optional<setup_message>> next = reader_.read(*ends_.link);
      if (next && !*next) return;
      if (!next || (*next)->port >= found_->ports->ports.size()) return leave();
      unlink();
      question_ = **next;
      if (question_.kind == setup_kind::connect) return hand_over();
      if (question_.kind != setup_kind::probe || probes_begun_ == most_probes) return leave();
      begin_probe();
    } catch (const std::bad_alloc&) {
      owner_.arrivals_.shortages->report(out_of_memory("accept a connection"));
      refuse(resource::memory);
    }

    [[nodiscard]] const rdma_port& asked_port() const noexcept {
      return found_->ports->ports[question_.port];
    }

    void begin_probe() noexcept {
      const bool is_full = owner_.live_probes_ >= most_live_probes;
      if (is_full && probes_begun_ > 0) {
        // It must not wait for room while it holds some.
        const setup_message later{.kind = setup_kind::probe_answer,
                                  .status = probe_status::no_path};
        if (!write_whole(*ends_.link, later.encode())) return leave();
        return await_question();
      }
      if (is_full || owner_.making_probe_.use_count() > most_probes_being_made) {
        return retry_.start(deadline_after(std::chrono::milliseconds{5}));
      }
      ++probes_begun_;
      ++owner_.live_probes_;
      work_.start([found = found_, settings = owner_.settings_, port = asked_port(),
                   peer = question_.address, making = owner_.making_probe_] {
        found->probe = path_probe::create(port, *settings);
        const result<void> connected =
            found->probe ? (*found->probe)->connect(peer) : result<void>{};
        if (!connected) found->probe = connected.error();
      });
    }

    void hand_over() {
      // Connecting to an address that does not answer would be slow.
      const auto took_this_path = [this](const answered_probe& probe) {
        return probe.port == question_.port && probe.peer.gid == question_.address.gid &&
               probe.peer.lid == question_.address.lid;
      };
      if (std::ranges::none_of(probes_, took_this_path)) return leave();
      ends_.link->stop();
      owner_.arrivals_.add(
          make_direct_server(std::move(ends_), {asked_port(), *owner_.settings_}, question_));
      leave();
    }

    void refuse(resource lacking) noexcept {
      const shortage_notice notice = notice_of(lacking);
      const setup_message refusal{.kind = setup_kind::reject, .private_data = notice};
      static_cast<void>(write_whole(*ends_.link, refusal.encode()));
      leave();
    }

    void leave() noexcept { owner_.sessions_.erase(place_); }

    direct_acceptor& owner_;
    std::list<session>::iterator place_;
    link_ends ends_;
    std::shared_ptr<findings> found_ = std::make_shared<findings>();
    setup_reader reader_;
    setup_message question_{setup_kind::probe};
    std::size_t probes_begun_ = 0;
    std::vector<answered_probe> probes_;
    time_point answered_at_;
    slow_call work_{callback<>::to<&session::on_work_done>(this)};
    deferred read_soon_{callback<>::to<&session::on_link_ready>(this)};
    timer retry_{callback<>::to<&session::begin_probe>(this)};
    timer deadline_{callback<>::to<&session::leave>(this)};
  };

  bool try_take(link_ends& ends) noexcept override try {
    if (sessions_.size() == most_sessions || !host_may_have_rdma()) return false;
    sessions_.emplace_front(*this);
    sessions_.front().start(std::move(ends), sessions_.begin());
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }

  /// So that the next scan need not open them again.
  void keep_open(const std::vector<device>& devices) {
    devices_ = devices;
    if (!devices_.empty()) removals_ = removal_watch::share();
  }

  const queue_pair_setup& setup_;
  std::shared_ptr<const fabric_settings> settings_;
  accept_queue& arrivals_;
  std::vector<device> devices_;
  counted_ptr<removal_watch> removals_;
  std::size_t live_probes_ = 0;
  /// Each job that makes a probe holds it, even once its session has gone.
  std::shared_ptr<const bool> making_probe_ = std::make_shared<const bool>();
  std::list<session> sessions_;
};

}  // namespace

std::unique_ptr<acceptor> listen_directly(const queue_pair_setup& setup, accept_queue& arrivals) {
  return std::make_unique<direct_acceptor>(setup, arrivals);
}

}  // namespace adverb::detail
