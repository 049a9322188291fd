// Web Workers that each hold a LiteRT.js runtime. Its threaded build would need response headers
// that static hosts don't send.

// Each worker has its own WebAssembly memory.
const MAX_WORKER_COUNT = Math.min(navigator.hardwareConcurrency ?? 1, 4);

/** Promises of the workers that have started, by index. */
const workerPromises = [];

/** Send `message` to `worker`, and return its result. */
export function callWorker(worker, message, transfer = []) {
  const { promise, resolve, reject } = Promise.withResolvers();
  const { port1, port2 } = new MessageChannel();
  port1.onmessage = ({ data }) => (data.error ? reject(new Error(data.error)) : resolve(data.result));
  // A worker whose script fails to download never replies.
  const onError = () => reject(new Error("The worker's script failed."));
  worker.addEventListener("error", onError);
  worker.postMessage(message, [port2, ...transfer]);
  return promise.finally(() => {
    port1.close();
    worker.removeEventListener("error", onError);
  });
}

async function startWorker(index) {
  const worker = new Worker("worker.js");
  try {
    await callWorker(worker, { type: "loadRuntime" });
    return worker;
  } catch (cause) {
    // A worker caches a failed import, so a retry needs a new one.
    worker.terminate();
    delete workerPromises[index];
    throw new Error("The LiteRT.js runtime could not be loaded. Check the connection.", { cause });
  }
}

/** From 1 to `maxCount` workers whose runtime is loaded. */
export async function getWorkers(maxCount) {
  const getWorker = (index) => (workerPromises[index] ??= startWorker(index));
  // The first downloads the runtime, and the others find it in the HTTP cache.
  await getWorker(0);
  const length = Math.min(maxCount, MAX_WORKER_COUNT);
  const results = await Promise.allSettled(Array.from({ length }, (_, index) => getWorker(index)));
  return results.filter(({ status }) => status === "fulfilled").map(({ value }) => value);
}

/** Terminate every worker, since a runtime that has thrown may be in an invalid state. */
export function terminateWorkers() {
  for (const promise of workerPromises.splice(0)) {
    promise?.then((worker) => worker.terminate(), console.error);
  }
}
