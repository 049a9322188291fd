// Upscales a Bitmap in tiles, on the CompiledModel API of com.google.ai.edge.litert:litert.
// That API has no uint8 tensor type and can't resize an input, so export floats of a fixed size:
//
//   mscsr export fast --scale 3 --precision float16 --size 256x256 -o fast_x3.tflite
//
// This file has not been run on Android.
import android.content.res.AssetManager
import android.graphics.Bitmap
import android.graphics.Color
import com.google.ai.edge.litert.Accelerator
import com.google.ai.edge.litert.CompiledModel
import kotlin.math.roundToInt

private const val SIGNATURE = "serving_default"

/**
 * Reuse one instance, from one background thread: compiling the model is slow.
 *
 * @param margin The tile overlap in input pixels, which `mscsr export` prints.
 */
class TiledUpscaler(
    assets: AssetManager,
    assetName: String,
    private val margin: Int,
    accelerator: Accelerator = Accelerator.GPU,
) : AutoCloseable {
    private val model = CompiledModel.create(assets, assetName, CompiledModel.Options(accelerator))
    private val inputs = model.createInputBuffers()
    private val outputs = model.createOutputBuffers()
    private val inputShape = model.getInputTensorType("image", SIGNATURE).layout!!.dimensions
    private val tileHeight = inputShape[1]
    private val tileWidth = inputShape[2]
    private val outputShape = model.getOutputTensorType("upscaled", SIGNATURE).layout!!.dimensions
    val scale = outputShape[1] / tileHeight

    /** Returns the RGB channels of [image], upscaled. Alpha is ignored. */
    fun upscale(image: Bitmap): Bitmap {
        val result =
            Bitmap.createBitmap(image.width * scale, image.height * scale, Bitmap.Config.ARGB_8888)
        for (rows in listTileRanges(image.height, tileHeight)) {
            for (columns in listTileRanges(image.width, tileWidth)) {
                inputs[0].writeFloat(readTile(image, columns.start, rows.start))
                model.run(inputs, outputs)
                writeTile(outputs[0].readFloat(), result, columns, rows)
            }
        }
        return result
    }

    override fun close() {
        (inputs + outputs).forEach { it.close() }
        model.close()
    }

    /** Along one axis: where a tile starts, and the part of the image that is taken from it. */
    private class TileRange(val start: Int, val keepStart: Int, val keepStop: Int)

    private fun listTileRanges(size: Int, tileSize: Int) = buildList {
        require(size <= tileSize || tileSize > 2 * margin) {
            "Expected a tile size over ${2 * margin}, received $tileSize."
        }
        var keepStart = 0
        while (keepStart < size) {
            val start = maxOf(0, minOf(keepStart - margin, size - tileSize))
            val keepStop = if (start + tileSize >= size) size else start + tileSize - margin
            add(TileRange(start, keepStart, keepStop))
            keepStart = keepStop
        }
    }

    /** RGB in 0 to 255. An image that is smaller than a tile is mirrored to fill it. */
    private fun readTile(image: Bitmap, left: Int, top: Int): FloatArray {
        val width = minOf(tileWidth, image.width)
        val height = minOf(tileHeight, image.height)
        val pixels = IntArray(width * height)
        image.getPixels(pixels, 0, width, left, top, width, height)
        val values = FloatArray(3 * tileWidth * tileHeight)
        var index = 0
        for (y in 0..<tileHeight) {
            for (x in 0..<tileWidth) {
                val pixel = pixels[mirrorIndex(y, height) * width + mirrorIndex(x, width)]
                values[index++] = Color.red(pixel).toFloat()
                values[index++] = Color.green(pixel).toFloat()
                values[index++] = Color.blue(pixel).toFloat()
            }
        }
        return values
    }

    private fun mirrorIndex(index: Int, size: Int) =
        (index % (2 * size)).let { minOf(it, 2 * size - 1 - it) }

    private fun writeTile(values: FloatArray, result: Bitmap, columns: TileRange, rows: TileRange) {
        val width = (columns.keepStop - columns.keepStart) * scale
        val height = (rows.keepStop - rows.keepStart) * scale
        val pixels = IntArray(width * height) {
            val y = (rows.keepStart - rows.start) * scale + it / width
            val x = (columns.keepStart - columns.start) * scale + it % width
            val index = 3 * (y * tileWidth * scale + x)
            Color.rgb(
                values[index].roundToInt(),
                values[index + 1].roundToInt(),
                values[index + 2].roundToInt(),
            )
        }
        result.setPixels(
            pixels, 0, width, columns.keepStart * scale, rows.keepStart * scale, width, height
        )
    }
}
