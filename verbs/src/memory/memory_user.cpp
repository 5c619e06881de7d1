#include <adverb/runtime/internal/never_destroyed.hpp>
#include <adverb/runtime/internal/rare_state.hpp>
#include <adverb/verbs/internal/memory_user.hpp>

#include <algorithm>
#include <set>
#include <utility>

namespace adverb::detail {
namespace {

struct user_index {
  static user_index& of_this_thread() noexcept {
    static thread_local never_destroyed<user_index> index;
    return *index;
  }

  intrusive_list<memory_user> changed;
  /// A user stays here when its requests complete, so a match has to be checked.
  std::set<std::pair<region_name, memory_user*>> filed;
};

struct name_collector {
  void add(region_name name) {
    if (names.empty() || names.back() != name) names.push_back(name);
  }

  std::vector<region_name> names;
};

struct name_finder {
  void compare(region_name name) noexcept { found = found || name == wanted; }

  region_name wanted;
  bool found = false;
};

}  // namespace

void memory_user::mark_changed() noexcept { user_index::of_this_thread().changed.push_back(*this); }

void memory_user::end_uses() noexcept {
  unlink();
  if (!filed_under_.empty()) unfile();
}

bool memory_user::try_refile() noexcept try {
  note_rare_state("memory user visited");
  unlink();
  name_collector used;
  list_regions(region_visitor::to<&name_collector::add>(&used));
  std::ranges::sort(used.names);
  used.names.erase(std::ranges::unique(used.names).begin(), used.names.end());
  if (used.names == filed_under_) return true;
  unfile();
  filed_under_.assign(used.names.begin(), used.names.end());
  for (const region_name& name : filed_under_)
    user_index::of_this_thread().filed.emplace(name, this);
  return true;
} catch (const std::bad_alloc&) {
  unfile();
  return false;
}

void memory_user::unfile() noexcept {
  for (const region_name& name : std::exchange(filed_under_, {})) {
    user_index::of_this_thread().filed.erase({name, this});
  }
}

bool memory_user::uses(region_name name) noexcept {
  name_finder finder{name};
  list_regions(region_visitor::to<&name_finder::compare>(&finder));
  return finder.found;
}

void memory_user::release(const region_keys& region) noexcept {
  release(region_name::of(&region));
  for (std::size_t i = 0; i < region.by_device.size(); ++i) {
    release(region_name::of(region.domain, i, region.by_device[i].local));
  }
}

void memory_user::release(region_name name) noexcept {
  user_index& index = user_index::of_this_thread();
  // Those for which the index has no room are asked one by one, and stay changed.
  intrusive_list<memory_user> unfiled;
  // Afresh each time, since one user's end may change or destroy any other.
  for (;;) {
    const auto found = index.filed.lower_bound({name, nullptr});
    const bool is_filed = found != index.filed.end() && found->first == name;
    if (index.changed.empty() && !is_filed) break;
    memory_user& user = index.changed.empty() ? *found->second : index.changed.front();
    const bool refiled = user.try_refile();
    if (refiled ? std::ranges::binary_search(user.filed_under_, name) : user.uses(name)) {
      user.end_uses();
      // So that a region which goes along with it finds them.
      index.changed.take_all_of(unfiled);
      user.on_region_destroyed();
    } else if (!refiled) {
      unfiled.push_back(user);
    }
  }
  index.changed.take_all_of(unfiled);
}

}  // namespace adverb::detail
