name: datalake
version: "1.0.0"
profile: datalake
