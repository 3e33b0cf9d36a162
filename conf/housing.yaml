# California housing (Pace and Barry, 1997), from housing.csv in Aurélien Géron's handson-ml2.
#   lakeprep run conf/housing.yaml --param data=DIRECTORY --param out=DIRECTORY
sources:
  housing: {path: "${data}/housing.csv"}
target: median_house_value
split:
  fractions: {train: 0.8, test: 0.2}
  stratify: [{column: median_income, edges: [1.5, 3, 4.5, 6]}]
steps:
  - impute: {columns: numeric, strategy: median}
  - derive: {name: rooms_per_household, expression: total_rooms / households}
  - derive: {name: bedrooms_per_room, expression: total_bedrooms / total_rooms}
  - derive: {name: population_per_household, expression: population / households}
  - scale: {columns: numeric, method: standard}
  - one_hot: {columns: [ocean_proximity]}
output: {path: "${out}"}
