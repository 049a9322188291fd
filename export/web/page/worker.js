// A classic worker, because LiteRT.js calls importScripts, which throws in a module worker.

// Emscripten would look for the .wasm file beside this script.
self.Module = { locateFile: (name) => `litert/${name}` };

let tileUpscaler;
let queue = Promise.resolve();

const HANDLERS = {
  async loadRuntime() {
    tileUpscaler = await import("./tile_upscaler.js");
    await tileUpscaler.loadRuntime();
  },
  loadModel: ({ modelBytes, width, height }) => tileUpscaler.loadModel(modelBytes, width, height),
  upscaleTile: ({ tile, isGray }) => tileUpscaler.upscaleTile(tile, isGray),
};

self.onmessage = ({ data, ports: [port] }) => {
  // In sequence, so that a new job can't delete the model under a canceled job's last tile.
  queue = queue
    .then(() => HANDLERS[data.type](data))
    .then(
      (result) => port.postMessage({ result }, result ? [result.data.buffer] : []),
      (error) => port.postMessage({ error: String(error) }),
    );
};
