// Borrows the threads of the OpenMP runtime that torch has loaded, and has its own where there is
// none. Linking a runtime instead would need compiler support that AppleClang lacks, and a wheel
// would carry a second copy, whose threads would compete with torch's while those spin.
#include "team.h"

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace hsiforge {
namespace {

struct Job {
  int members;
  void (*work)(const void*, int);
  const void* context;

  void share(int thread, int threads) const {
    for (int member = thread; member < members; member += threads) work(context, member);
  }
};

template <class Function>
Function* loaded(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

// GNU's entry point, which LLVM's and Intel's runtimes have too.
struct OpenMP {
  using Parallel = void(void (*each)(void*), void* context, unsigned threads, unsigned flags);
  Parallel* parallel = loaded<Parallel>("GOMP_parallel");
  int (*thread)() = loaded<int()>("omp_get_thread_num");
  int (*threads)() = loaded<int()>("omp_get_num_threads");
  bool usable = parallel && thread && threads && !std::getenv("HSIFORGE_OWN_THREADS");
};

const OpenMP& openmp() {
  static const OpenMP found;
  return found;
}

// The helpers of one calling thread.
class Pool {
 public:
  ~Pool() {
    post(nullptr);
    for (std::thread& helper : helpers_) helper.join();
  }

  void run(const Job& job) {
    hire(job.members - 1);
    post(&job);
    job.share(0, threads_);
    wait(finished_, [&] { return working_ == 0; });
  }

  // fork copies the pool but not its threads.
  bool inherited() const { return process_ != getpid(); }

 private:
  void hire(int count) {
    try {
      while (threads_ <= count) {
        helpers_.emplace_back(&Pool::help, this, threads_, round_.load());
        ++threads_;
      }
    } catch (const std::system_error&) {  // the system allows no more; those there are do the work
    }
  }

  void post(const Job* job) {
    {
      const std::lock_guard lock(mutex_);
      job_ = job;
      working_ = threads_ - 1;
      ++round_;
    }
    posted_.notify_all();
  }

  void help(int thread, unsigned done) {
    for (;; ++done) {
      wait(posted_, [&] { return round_ != done; });
      if (!job_) return;
      job_->share(thread, threads_);
      if (--working_ == 0) {
        const std::lock_guard lock(mutex_);
        finished_.notify_one();
      }
    }
  }

  // Spins first: the next kernel usually comes sooner than a sleeping thread wakes.
  template <class Ready>
  void wait(std::condition_variable& signal, Ready ready) {
    const auto end = std::chrono::steady_clock::now() + std::chrono::microseconds(200);
    while (!ready()) {
      if (std::chrono::steady_clock::now() > end) {
        std::unique_lock lock(mutex_);
        return signal.wait(lock, ready);
      }
      std::this_thread::yield();
    }
  }

  const pid_t process_ = getpid();
  std::vector<std::thread> helpers_;
  int threads_ = 1;  // with the caller
  const Job* job_ = nullptr;
  std::atomic<unsigned> round_ = 0;
  std::atomic<int> working_ = 0;
  std::mutex mutex_;
  std::condition_variable posted_, finished_;
};

struct EndUnlessInherited {
  void operator()(Pool* pool) const {
    if (!pool->inherited()) delete pool;
  }
};

Pool& own_pool() {
  thread_local std::unique_ptr<Pool, EndUnlessInherited> pool;
  if (!pool || pool->inherited()) pool.reset(new Pool);
  return *pool;
}

}  // namespace

void run_team(int members, void (*work)(const void*, int), const void* context) {
  Job job{members, work, context};
  if (!openmp().usable) return own_pool().run(job);
  const auto each = [](void* given) {
    static_cast<const Job*>(given)->share(openmp().thread(), openmp().threads());
  };
  openmp().parallel(each, &job, members, 0);
}

}  // namespace hsiforge
