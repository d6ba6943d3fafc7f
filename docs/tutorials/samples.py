"""Writes made-up data for the tutorials into the current folder. It downloads nothing.

python docs/tutorials/samples.py
"""

import csv
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

CAMERAS = {"day": ("skyblue", "black"), "night": ("navy", "yellow"), "fog": ("silver", "gray")}
SHOPS = {
    "books": (["novel", "plot", "ending"], ["gripping", "unpredictable"], ["dull", "predictable"]),
    "tools": (["drill", "motor", "grip"], ["sturdy", "predictable"], ["flimsy", "unpredictable"]),
}
CLINICS = {"city": (45, 0.9), "coast": (60, 0.5), "hills": (75, -0.9)}
"""Each one's mean age, and how the dose bears on recovery there."""
CARRIERS = ("post", "relay", "swift")

random = np.random.default_rng(0)


def photo(camera: str, shape: str) -> Image.Image:
    image = Image.new("L", (48, 48))
    left, top, side = *random.integers(2, 16, 2).tolist(), int(random.integers(18, 30))
    draw = ImageDraw.Draw(image)
    (draw.ellipse if shape == "round" else draw.rectangle)(
        (left, top, left + side, top + side), 255
    )
    pixels = np.asarray(ImageOps.colorize(image, *CAMERAS[camera])) + random.normal(
        0, 25, (48, 48, 3)
    )
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def review(shop: str) -> dict[str, str]:
    things, good, bad = SHOPS[shop]
    liked, days = random.random() < 0.5, random.integers(2, 400)
    word = random.choice(good if liked else bad)
    text = f"After {days} days: the {random.choice(things)} is {word}."
    return {"review": text, "verdict": "good" if liked else "bad", "shop": shop}


def patient(clinic: str) -> dict[str, object]:
    age, effect = CLINICS[clinic]
    dose, smoker = random.normal(), random.random() < 0.3
    recovered = effect * dose - 0.5 * smoker + random.normal(0, 0.3) > 0
    return {
        "age": round(random.normal(age, 4)),
        "dose": round(50 + 10 * dose, 1),
        "weight": round(random.normal(75, 12)) if random.random() < 0.8 else "",
        "smoker": "yes" if smoker else "no",
        "recovered": "yes" if recovered else "no",
        "clinic": clinic,
    }


def loan(branch: str, weight: float) -> dict[str, object]:
    income, debt = random.normal(size=2)
    repaid = weight * income - debt + random.normal(0, 0.5) > 0
    return {
        "income": round(40 + 10 * weight + 8 * income, 1),
        "debt": round(20 + 5 * debt, 1),
        "repaid": "yes" if repaid else "no",
        "branch": branch,
    }


def field(farm: str, height: int) -> dict[str, object]:
    rain, altitude = random.normal(600, 100), random.normal(height, 60)
    tonnes = 7 + (rain - 600) * (500 - height) / 30_000 + random.normal(0, 0.3)
    return {
        "rain": round(rain),
        "altitude": round(altitude),
        "tonnes": f"{tonnes:.2f}",
        "farm": farm,
    }


def parcels(first: str, days: int, count: int) -> list[dict]:
    """In 2025 `swift` begins an economy service, whose parcels are nearly all late."""
    rows = []
    for day in np.datetime64(first) + np.sort(random.integers(days, size=count)):
        carrier, distance = random.choice(CARRIERS), random.normal()
        is_new = carrier == "swift" and day >= np.datetime64("2025") and random.random() < 0.5
        service = "economy" if is_new else random.choice(["standard", "express"])
        delay = 2 * distance + {"economy": 5, "standard": -1, "express": -2}[service]
        late = "yes" if delay + random.normal() > 0 else "no"
        row = {"shipped": day, "carrier": carrier, "service": service}
        rows.append(row | {"km": round(500 + 100 * distance), "late": late})
    return rows


def write_table(name: str, rows: list[dict], hidden: tuple[str, ...] = ()) -> None:
    Path(name).parent.mkdir(exist_ok=True)
    with Path(name).open("w", newline="") as file:
        columns = [column for column in rows[0] if column not in hidden]
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)


def write_photo(image: Image.Image, path: str) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


def main() -> None:
    for camera in CAMERAS:
        for shape in ("round", "square"):
            for number in range(30):
                write_photo(photo(camera, shape), f"photos/{camera}/{shape}/{number}.png")
    for number in range(20):
        write_photo(photo("fog", ("round", "square")[number % 2]), f"new-photos/{number:02}.png")
    write_table("reviews.csv", [review(shop) for shop in ["books"] * 300 + ["tools"] * 100])
    write_table("new-reviews.csv", [review("tools") for _ in range(100)], ("verdict", "shop"))
    clinics = ["city"] * 300 + ["coast"] * 200 + ["hills"] * 100
    write_table("patients.csv", [patient(clinic) for clinic in clinics])
    new = [patient(clinic) for clinic in ["coast"] * 50 + ["hills"] * 150]
    write_table("new-patients.csv", new, ("recovered", "clinic"))
    write_table(
        "loans.csv", [loan(*branch) for branch in [("town", 1)] * 300 + [("port", 3)] * 100]
    )
    write_table(
        "fields.csv", [field(*farm) for farm in [("vale", 200)] * 200 + [("moor", 700)] * 80]
    )
    write_table("parcels/2024.csv", parcels("2024-01-01", 366, 1200))
    write_table("spring.csv", parcels("2025-03-01", 92, 1500))
    write_table("summer.csv", parcels("2025-06-01", 92, 900))


if __name__ == "__main__":
    main()
